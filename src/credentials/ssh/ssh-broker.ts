// Gives a sandbox an SSH agent that logs in and signs with the user's keys, once that is approved.
import { isAbsolute, join } from "node:path";
import { expandHome } from "../../common/locations.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import { boundSockets, realPathOf } from "../../sandbox/disk.js";
import { type BrokerSite, NO_BROKER, type StartBroker } from "../broker.js";
import { mayBeUsed } from "../keys/credential-rules.js";
import { type GitSetting, gitSettingsOf } from "../keys/git-settings.js";
import { serveRequests } from "../keys/request-server.js";
import { SCRIPTS, scriptVariables } from "../keys/shipped-scripts.js";
import { isReadableInside } from "../keys/user-files.js";
import { AgentConnection } from "./agent-connection.js";
import { FAILURE, MAX_MESSAGE_BYTES } from "./agent-messages.js";
import { findKeyFiles } from "./key-files.js";
import { agentSocketsOf, KeyRing } from "./key-ring.js";
import { CONFIG_NAME, publishScriptSettings, publishSshConfig } from "./sandbox-config.js";
import { shownConfig } from "./shown-config.js";
import { pathsOf, readSshConfig, type SshConfig } from "./ssh-config.js";
import { StandIns } from "./stand-ins.js";

const SOCKET_NAME = "ssh-agent";
const MAX_CONNECTIONS = 64;
/** sshd's default `MaxAuthTries`, after which it would not even take a password. */
const MAX_AUTH_TRIES = 6;

/** The files that the user's settings name and that contain no secret. In ~/.ssh they are hidden like keys. */
function publicFilesOf({ owner }: BrokerSite, config: SshConfig, git: readonly GitSetting[]): string[] {
  const signers = git.filter(({ name }) => /^gpg\.ssh\.(allowedsigners|revocation)file$/.test(name));
  return [
    ...pathsOf(config, owner, "certificatefile", "userknownhostsfile", "globalknownhostsfile"),
    ...signers.map(({ value }) => expandHome(value, owner.home)).filter(isAbsolute),
  ];
}

// A sandbox hides every key in ~/.ssh and every running agent, so a human has opened one that it can reach.
const isOpenedKey = (site: BrokerSite, path: string): boolean =>
  isWithin(path, join(site.owner.home, ".ssh")) && isReadableInside(site, path);
const isOpenedAgent = (site: BrokerSite, path: string): boolean =>
  site.hasMounts && isReadableInside(site, path) && boundSockets().includes(realPathOf(path) ?? path);

export const startSshBroker: StartBroker = async (site) => {
  const { policy } = site.owner;
  if (!mayBeUsed(policy, "ssh") && !mayBeUsed(policy, "sign")) return NO_BROKER;
  const config = readSshConfig(site);
  const git = gitSettingsOf(site);
  const agents = agentSocketsOf(config, site.owner);
  const files = findKeyFiles(site, config, git);
  const hidden = files.filter(({ kind, path }) => kind === "public" || !isOpenedKey(site, path));
  const hasOpened = hidden.length < files.length && hidden.every(({ kind }) => kind === "public");
  if (hasOpened || agents.some((path) => isOpenedAgent(site, path)) || agents.length + files.length === 0)
    return NO_BROKER;

  const shown = shownConfig(site, config);
  const standIns = new StandIns(site);
  for (const file of hidden) standIns.addKey(file);
  for (const path of publicFilesOf(site, shown, policy.level === "high" ? [] : git)) standIns.addCopy(path);

  const socket = site.socketInside(SOCKET_NAME);
  const isIdentitiesOnly = agents.length === 0 && files.length >= MAX_AUTH_TRIES;
  const options = { socket, renamed: standIns.renamed, isIdentitiesOnly };
  publishSshConfig(site, shown, options);
  publishScriptSettings(site, options);
  const configPaths = [config.user, config.system].flatMap((file) => (file?.directives ? file.path : []));

  const context = { site, config, socket, ring: new KeyRing(site, agents, files) };
  const close = await serveRequests(site, {
    title: "The SSH broker",
    socketName: SOCKET_NAME,
    maxMessageBytes: MAX_MESSAGE_BYTES,
    maxConnections: MAX_CONNECTIONS,
    accept(peer) {
      const connection = new AgentConnection(context, peer);
      return (request) => connection.answer(request);
    },
    refusal: () => FAILURE,
  });
  return {
    env: {
      ...scriptVariables(site),
      SSH_AUTH_SOCK: socket,
      // A driven shell's hooks restore the socket from this, after the user's start-up files.
      PTYGATE_SSH_SOCKET: socket,
      // Unlike `programFolder`, this outlasts a start-up file that sets PATH anew.
      ...(!site.hasMounts && !site.owner.env.GIT_SSH && { GIT_SSH: join(SCRIPTS, "ssh") }),
    },
    readable: [SCRIPTS],
    programFolder: site.hasMounts ? undefined : SCRIPTS,
    gitConfig: [["gpg.ssh.program", join(SCRIPTS, "ssh-sign")]],
    replaced: [
      ...standIns.replaced,
      ...(site.hasMounts ? configPaths.map((path) => ({ path, source: join(site.folder, CONFIG_NAME) })) : []),
    ],
    close,
  };
};
