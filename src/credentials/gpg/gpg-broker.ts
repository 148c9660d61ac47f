// Signs and verifies git's objects with the user's gpg. Passing on gpg-agent's own protocol would not do: the agent
// sees only a hash, so an approval for commits would also sign releases and certify keys.
import { isAbsolute, join, resolve } from "node:path";
import { quote } from "shell-quote";
import { exists } from "../../common/impersonation.js";
import { processStatus } from "../../common/process/procfs.js";
import { ellipsize } from "../../common/text/format.js";
import { printable } from "../../common/text/printable.js";
import { SUPERVISOR } from "../../sandbox/supervisor/binary.js";
import { type BrokerSite, NO_BROKER, type StartBroker } from "../broker.js";
import { mayBeUsed } from "../keys/credential-rules.js";
import { type Peer, Refusal, serveRequests } from "../keys/request-server.js";
import { SCRIPTS, scriptVariables } from "../keys/shipped-scripts.js";
import { isReadableInside, publish } from "../keys/user-files.js";
import { encodeResult, type GpgResult, parseGitRequest } from "./git-request.js";
import { UserGpg } from "./user-gpg.js";

const SOCKET_NAME = "gpg-broker";
const MAX_MESSAGE_BYTES = 4 * 1024 * 1024;
const MAX_CONNECTIONS = 8;

const KEYRINGS = ["pubring.kbx", "public-keys.d", "pubring.gpg"];

async function answer(site: BrokerSite, home: string, peer: Peer, message: Buffer): Promise<GpgResult> {
  const request = parseGitRequest(message);
  const gpg = new UserGpg(site, home, peer.signal);
  if (request.type === "verify") return gpg.verify(request.signature, request.payload);
  const key = await gpg.findKey(request.signer);
  if (!key) {
    const signer = printable(ellipsize(request.signer, 100));
    throw new Refusal(`the user has no key that can sign as "${signer}". Check git's user.signingkey.`);
  }
  // The peer is the script, which git started.
  const pid = await peer.pid();
  const use = { type: "sign", format: "gpg", key: key.fingerprint, label: key.userId } as const;
  if (!(await site.authorize(pid && processStatus(pid)?.parent, use, peer.signal))) {
    throw new Refusal(`signing with ${key.fingerprint} was not approved.`);
  }
  const result = await gpg.sign(key, request.payload);
  if (result.code === 0) return result;
  const [, reason = "no reason given"] = /.*^gpg: ([^\n]*)/ms.exec(result.stderr.toString()) ?? [];
  throw new Error(
    `the user's gpg did not sign (${printable(reason)}). If the key is locked, ask the user to run \`echo | gpg --clearsign -u ${key.fingerprint}\` in a terminal of their own.`,
  );
}

export const startGpgBroker: StartBroker = async (site) => {
  if (!mayBeUsed(site.owner.policy, "sign")) return NO_BROKER;
  const defaultHome = join(site.owner.home, ".gnupg");
  const given = site.owner.env.GNUPGHOME;
  const isGivenTrusted = !!given && isAbsolute(given) && !site.owner.agentCanChange(given);
  const home = isGivenTrusted ? resolve(given) : defaultHome;
  if (!KEYRINGS.some((name) => exists(join(home, name))) || site.owner.agentCanChange(home)) return NO_BROKER;

  const settings = {
    default_home: defaultHome,
    given_home: isGivenTrusted ? given : defaultHome,
    supervisor: SUPERVISOR,
    socket: site.socketInside(SOCKET_NAME),
  };
  const assignments = Object.entries(settings).map(([name, value]) => `${name}=${quote([value])}\n`);
  publish(site, "gpg.sh", assignments.join(""));
  const close = await serveRequests(site, {
    title: "The GPG broker",
    socketName: SOCKET_NAME,
    maxMessageBytes: MAX_MESSAGE_BYTES,
    maxConnections: MAX_CONNECTIONS,
    accept: (peer) => async (message) => encodeResult(await answer(site, home, peer, message)),
    refusal: (sentence) => encodeResult({ code: 2, stdout: Buffer.alloc(0), stderr: Buffer.from(`${sentence}\n`) }),
  });
  return {
    env: scriptVariables(site),
    readable: [SCRIPTS],
    gitConfig: [["gpg.program", join(SCRIPTS, "gpg-sign")]],
    replaced: isReadableInside(site, home) ? [{ path: home }] : [],
    close,
  };
};
