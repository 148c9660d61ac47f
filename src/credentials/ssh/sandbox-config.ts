// Writes the sandbox's ssh_config: the user's and the system's, changed where they cannot work inside.
import { join } from "node:path";
import { quote } from "shell-quote";
import type { BrokerSite } from "../broker.js";
import { publish } from "../keys/user-files.js";
import { defaultKnownHosts } from "./login-target.js";
import { type ConfigFile, type Directive, expandPath, quoteArgument, type SshConfig } from "./ssh-config.js";
import { nameFor } from "./stand-ins.js";

export const CONFIG_NAME = "ssh_config";

/** ssh takes the first value of each setting. */
const OVERRIDES = [
  "ForwardAgent no",
  "AddKeysToAgent no",
  // ~/.ssh is read-only, and the user's own master connections are out of reach.
  "ControlMaster no",
  "ControlPath none",
  "UpdateHostKeys no",
  // A name's address in the sandbox is not the host's.
  "CheckHostIP no",
];

const PATH_KEYWORDS = ["identityfile", "certificatefile", "userknownhostsfile", "globalknownhostsfile"];

export interface ConfigOptions {
  readonly socket: string;
  readonly renamed: ReadonlyMap<string, string>;
  /** Keeps ssh from offering the keys that it would not offer outside. */
  readonly isIdentitiesOnly: boolean;
}

const literal = (path: string): string => path.replaceAll("%", "%%");
const lineOf = (keyword: string, args: readonly string[]): string => [keyword, ...args.map(quoteArgument)].join(" ");

/** Comments are left out, since included files are otherwise hidden. */
export function publishSshConfig(site: BrokerSite, config: SshConfig, options: ConfigOptions): void {
  // ssh adds a new host to the first file. The broker never reads this one.
  const newHosts = literal(join(site.scratch, ".ssh_known_hosts"));

  const pathOf = (file: ConfigFile): string =>
    file.directives ? publish(site, nameFor(`config ${file.path}`), `${linesOf(file).join("\n")}\n`) : file.path;

  function rewrite({ keyword, args, line, included }: Directive): string[] {
    if (included) return included.map((file) => lineOf("Include", [pathOf(file)]));
    if (!PATH_KEYWORDS.includes(keyword) || args.length === 0 || args[0] === "none") return [line];
    const paths = args.map((arg) => expandPath(arg, site.owner)).map((path) => options.renamed.get(path) ?? path);
    const remembers = keyword === "userknownhostsfile" && paths[0] !== "/dev/null";
    return [lineOf(line.slice(0, keyword.length), remembers ? [newHosts, ...paths] : paths)];
  }

  function linesOf(file: ConfigFile | undefined): string[] {
    if (!file) return [];
    return file.directives?.flatMap(rewrite) ?? [lineOf("Include", [file.path])];
  }

  const lines = [
    "# Made by ptygate for this sandbox, from the user's and the system's files.",
    lineOf("IdentityAgent", [literal(options.socket)]),
    ...OVERRIDES,
    ...linesOf(config.user),
    "Host *",
    ...linesOf(config.system),
    "Host *",
    lineOf("UserKnownHostsFile", [newHosts, ...defaultKnownHosts(site.owner.home).map(literal)]),
    // The human is shown a new host's key before any login, so ssh need not ask the agent.
    "StrictHostKeyChecking accept-new",
    ...(options.isIdentitiesOnly ? ["IdentitiesOnly yes"] : []),
  ];
  publish(site, CONFIG_NAME, `${lines.join("\n")}\n`);
}

/** For the shipped scripts. It sets the socket again, since a start-up file may have named one that is out of reach. */
export function publishScriptSettings(site: BrokerSite, { socket, renamed }: ConfigOptions): void {
  const cases = Array.from(renamed, ([path, other]) => `${quote([path])}) word=${quote([other])} ;;`);
  const renaming = `for word do shift; case $word in ${cases.join(" ")} esac; set -- "$@" "$word"; done`;
  publish(site, "ssh.sh", `export SSH_AUTH_SOCK=${quote([socket])}\n${renaming}\n`);
}
