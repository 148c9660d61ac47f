// Which host a login is for. The agent protocol gives only the host's key. Connections, arguments and configuration
// suggest names, and only known_hosts files that the agent cannot write confirm one.
import { basename, join } from "node:path";
import { allProcesses, processArgv, processEnviron } from "../../common/process/procfs.js";
import { formatHost } from "../../policy/network/host-pattern.js";
import type { CredentialUse, Destination } from "../../policy/request.js";
import type { BrokerSite } from "../broker.js";
import { Refusal } from "../keys/request-server.js";
import { readUserFile } from "../keys/user-files.js";
import { fingerprintOf, type HostKey } from "./host-key.js";
import { KnownKey, parseKnownHosts, SSH_PORT } from "./known-hosts.js";
import { isPlainName } from "./patterns.js";
import { parseSshConfig, pathsOf, type SshConfig, SYSTEM_FOLDER, settingsFor, valuesOf } from "./ssh-config.js";

export const MAX_KNOWN_HOSTS_BYTES: number = 8 * 1024 * 1024;
/** Each candidate costs a pass over the configuration or known_hosts. */
const MAX_CANDIDATES = 64;

const OPTIONS_WITH_VALUE = /[BbcDEeFIiJLlmOoPpQRSWw]/;

export const defaultKnownHosts = (home: string): string[] =>
  ["known_hosts", "known_hosts2"].map((name) => join(home, ".ssh", name));

interface Candidate extends Destination {
  /** The user's `HostKeyAlias` for it. */
  readonly keyAlias?: string;
}

export function destinationOf(config: SshConfig, alias: string): Candidate {
  const { host, directives } = settingsFor(config, alias);
  const first = (name: string): string | undefined => directives.find(({ keyword }) => keyword === name)?.args[0];
  return {
    host: host.toLowerCase().replace(/\.$/, ""),
    port: Number(first("port") ?? SSH_PORT),
    keyAlias: first("hostkeyalias")?.toLowerCase(),
  };
}

export const aliasesOf = (config: SshConfig): string[] => [...new Set(valuesOf(config, "host").filter(isPlainName))];

/** The destination and options of an ssh command line. ssh also takes options after the destination. */
export function parseSshArguments(argv: readonly string[]): { alias?: string; host?: string; port?: string } {
  const found: Record<string, string | undefined> = {};
  const words = argv.slice(1);
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    if (word.startsWith("-")) {
      const at = word.search(OPTIONS_WITH_VALUE);
      const value = at < 0 ? "" : word.slice(at + 1) || (words.shift() ?? "");
      const [option] = word[at] === "o" ? parseSshConfig(value) : [];
      if (word[at] === "p") found.port ??= value;
      if (option?.keyword === "port") found.port ??= option.args[0];
      if (option?.keyword === "hostname") found.host ??= option.args[0];
    } else if (found.alias === undefined) {
      const name = word.slice(word.lastIndexOf("@") + 1).replace(/^ssh:\/\//, "");
      const [, alias = name, port] = (word.startsWith("ssh://") && /^(.*):(\d+)\/?$/.exec(name)) || [];
      found.alias = alias.replace(/^\[(.*)\]$/, "$1");
      found.port ??= port;
    } else break;
  }
  return found;
}

const isWellFormed = ({ host, port }: Destination): boolean =>
  /^[a-z\d_:][a-z\d_.:-]{0,252}$/.test(host) && Number.isInteger(port) && port > 0 && port < 65_536;

function hintedBy(argv: readonly string[], config: SshConfig): Candidate[] {
  const { alias, host, port } = parseSshArguments(argv);
  if (!alias || !isWellFormed({ host: alias.toLowerCase(), port: SSH_PORT })) return [];
  const configured = destinationOf(config, alias);
  const hinted = { host: host?.toLowerCase() ?? configured.host, port: Number(port ?? configured.port) };
  // Otherwise the arguments could pass one host's key off as another's.
  return [isSame(hinted, configured) ? configured : hinted];
}

const isSame = (a: Destination, b: Destination): boolean => a.host === b.host && a.port === b.port;

/** The command lines of the ssh that asks or, if that is not known, of each ssh that uses this broker, newest first. */
function commandLines(pid: number | undefined, socket: string): string[][] {
  const isSsh = (one: number): boolean => basename(processArgv(one)[0] ?? "") === "ssh";
  if (pid !== undefined) return isSsh(pid) ? [processArgv(pid)] : [];
  return allProcesses()
    .filter((one) => isSsh(one.pid) && processEnviron(one.pid)?.SSH_AUTH_SOCK === socket)
    .sort((a, b) => b.startTicks - a.startTicks || b.pid - a.pid)
    .slice(0, MAX_CANDIDATES)
    .map((one) => processArgv(one.pid));
}

function knownKeyOf(site: BrokerSite, config: SshConfig, key: HostKey): KnownKey {
  const files = new Set([
    ...defaultKnownHosts(site.owner.home),
    ...["ssh_known_hosts", "ssh_known_hosts2"].map((name) => join(SYSTEM_FOLDER, name)),
    ...pathsOf(config, site.owner, "userknownhostsfile", "globalknownhostsfile"),
  ]);
  const texts = [...files].map((file) => readUserFile(site, file, MAX_KNOWN_HOSTS_BYTES)?.toString() ?? "");
  return new KnownKey(texts.flatMap(parseKnownHosts), key);
}

export function loginTarget(
  site: BrokerSite,
  config: SshConfig,
  key: HostKey,
  client: { readonly pid: number | undefined; readonly socket: string },
): CredentialUse & { type: "ssh" } {
  const known = knownKeyOf(site, config, key);
  const hostKey = fingerprintOf(key.blob);
  if (known.isRevoked) throw new Refusal(`known_hosts lists the host's key, ${hostKey}, as revoked.`);
  const recent = site.recentConnections().slice(0, MAX_CANDIDATES);
  const own = recent.filter(({ pid }) => pid === client.pid).slice(0, 1);
  // Behind a jump host, and with the open network, the gate has seen no connection to the host itself.
  const hinted = commandLines(client.pid, client.socket).flatMap((argv) => hintedBy(argv, config));
  const aliased = [...hinted];
  if (valuesOf(config, "hostkeyalias").length > 0) {
    aliased.push(...aliasesOf(config).map((alias) => destinationOf(config, alias)));
  }
  const isVouched = (candidate: Destination): boolean =>
    known.belongsTo(candidate) ||
    aliased.some((one) => one.keyAlias && isSame(one, candidate) && known.belongsTo(one, one.keyAlias));
  const likely = [...own, ...hinted, ...recent].filter(isWellFormed);
  // A known host under a new name, such as its address, is asked about under the name that the program used.
  const candidates = likely.length > 0 ? likely : [...known.namedHosts(), ...aliased].filter(isWellFormed);
  const vouched = candidates.find(isVouched);
  if (vouched) return { type: "ssh", host: vouched.host, port: vouched.port };
  if (!likely[0]) throw new Refusal(`it cannot tell which host has the key ${hostKey}. Log in with OpenSSH's ssh.`);
  // The program chose the name, and the signature works wherever the key is. So the human is told whose key it is.
  const knownAs = known.isListed ? known.namedHosts().map(formatHost).join(", ") || "another host" : undefined;
  return { type: "ssh", host: likely[0].host, port: likely[0].port, hostKey, knownAs };
}
