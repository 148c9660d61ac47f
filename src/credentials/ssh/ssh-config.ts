// Reads ssh_config(5). `ssh -G` cannot serve: for a name that the agent chose, it would run the user's `Match exec`
// commands and look the name up, both outside the sandbox.
import { isAbsolute, join, resolve } from "node:path";
import picomatch from "picomatch";
import { expandHome } from "../../common/locations.js";
import { namesIn } from "../../sandbox/disk.js";
import type { BrokerSite, CredentialOwner } from "../broker.js";
import { MAX_CONFIG_BYTES, readUserFile } from "../keys/user-files.js";
import { matchesHost } from "./patterns.js";

export const SYSTEM_FOLDER = "/etc/ssh";

/** As in ssh. */
const MAX_INCLUDE_DEPTH = 16;
const MAX_FILES = 256;

export interface Directive {
  /** In lower case. */
  readonly keyword: string;
  readonly args: readonly string[];
  readonly line: string;
  /** For `Include`. */
  readonly included?: readonly ConfigFile[];
}

export interface ConfigFile {
  readonly path: string;
  /** Absent if the agent can change the file. Then only the sandbox's ssh reads it. */
  readonly directives?: readonly Directive[];
}

export interface SshConfig {
  readonly user?: ConfigFile;
  readonly system?: ConfigFile;
  /** Every directive of every file, whichever host it is for. */
  readonly all: readonly Directive[];
}

function splitArguments(text: string): string[] {
  const args: string[] = [];
  let word: string | undefined;
  let quote: string | undefined;
  for (const [token] of `${text} `.matchAll(/\\["'\\ ]|[\s\S]/g)) {
    if (word === undefined && token === "#") break;
    if (token.length > 1) word = (word ?? "") + (quote && token === "\\ " ? token : token.slice(1));
    else if (token === quote) quote = undefined;
    else if (!quote && (token === '"' || token === "'")) [quote, word] = [token, word ?? ""];
    else if (quote || (token !== " " && token !== "\t")) word = (word ?? "") + token;
    else if (word !== undefined) {
      args.push(word);
      word = undefined;
    }
  }
  return args;
}

export const quoteArgument = (word: string): string => `"${word.replace(/["\\]/g, "\\$&")}"`;

export function parseSshConfig(text: string): Directive[] {
  return text.split("\n").flatMap((raw) => {
    const line = raw.trim();
    const [start, keyword] = /^([a-z][a-z\d]*)(?:[ \t]*=[ \t]*|[ \t]+)/i.exec(line) ?? [];
    if (!start || !keyword) return [];
    return [{ keyword: keyword.toLowerCase(), args: splitArguments(line.slice(start.length)), line }];
  });
}

/** Expands `~`, `%d` and variables. Other tokens depend on the host, and stay. */
export const expandPath = (path: string, { home, env }: CredentialOwner): string =>
  expandHome(path, home).replace(/%[d%]|\$\{(\w+)\}/g, (token, name) =>
    name ? (env[name] ?? token) : token === "%d" ? home : token,
  );

/** The paths that an absolute pattern may match, in glob(3)'s order. */
export function expandGlob(pattern: string): string[] {
  let paths = ["/"];
  for (const part of pattern.split("/")) {
    const matches = /[*?[]/.test(part) ? picomatch(part, { nobrace: true, noextglob: true }) : undefined;
    const namesFor = (path: string): string[] => (matches ? namesIn(path).filter((one) => matches(one)) : [part]);
    paths = paths.flatMap((path) => namesFor(path).map((name) => join(path, name))).slice(0, MAX_FILES);
  }
  return paths.sort();
}

const flatten = (file: ConfigFile | undefined): Directive[] =>
  file?.directives?.flatMap((directive) => [directive, ...(directive.included ?? []).flatMap(flatten)]) ?? [];

export function readSshConfig(site: BrokerSite): SshConfig {
  let files = 0;
  function read(path: string, base: string, depth: number): ConfigFile | undefined {
    if (depth > MAX_INCLUDE_DEPTH || ++files > MAX_FILES) return undefined;
    const text = readUserFile(site, path, MAX_CONFIG_BYTES)?.toString();
    if (text === undefined) return site.owner.agentCanChange(path) ? { path } : undefined;
    // `Include *` also matches keys.
    if (text.includes("PRIVATE KEY-----")) return undefined;
    const withIncluded = (directive: Directive): Directive => {
      const paths = directive.args.flatMap((pattern) => expandGlob(resolve(base, expandPath(pattern, site.owner))));
      return { ...directive, included: paths.flatMap((one) => read(one, base, depth + 1) ?? []) };
    };
    return {
      path,
      directives: parseSshConfig(text).map((one) => (one.keyword === "include" ? withIncluded(one) : one)),
    };
  }
  const folder = join(site.owner.home, ".ssh");
  const user = read(join(folder, "config"), folder, 0);
  const system = read(join(SYSTEM_FOLDER, "ssh_config"), SYSTEM_FOLDER, 0);
  return { user, system, all: [user, system].flatMap(flatten) };
}

export const valuesOf = ({ all }: SshConfig, ...keywords: string[]): string[] =>
  all.flatMap(({ keyword, args }) => (keywords.includes(keyword) ? args : []));

/** The absolute paths among the values of these keywords. */
export const pathsOf = (config: SshConfig, owner: CredentialOwner, ...keywords: string[]): string[] =>
  valuesOf(config, ...keywords)
    .map((path) => expandPath(path, owner))
    .filter(isAbsolute);

/** A criterion that cannot be decided here, such as `exec`, counts as unmet. */
function meetsCriteria(args: readonly string[], alias: string, host: string): boolean {
  const words = args.flatMap((word) => word.split("="));
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    const criterion = word.toLowerCase().replace(/^!/, "");
    if (["all", "final", "canonical"].includes(criterion)) continue;
    const name = criterion === "host" ? host : criterion === "originalhost" ? alias : undefined;
    if (name === undefined || matchesHost(name, words.shift()?.split(",") ?? []) === word.startsWith("!")) return false;
  }
  return true;
}

/** The directives that apply to `ssh alias`, in order, and the host that it connects to. */
export function settingsFor(config: SshConfig, alias: string): { host: string; directives: Directive[] } {
  const directives: Directive[] = [];
  let hostName: string | undefined;
  function visit(file: ConfigFile | undefined): void {
    let isActive = true;
    for (const directive of file?.directives ?? []) {
      const { keyword, args, included } = directive;
      if (keyword === "host") isActive = matchesHost(alias, args);
      else if (keyword === "match") isActive = meetsCriteria(args, alias, hostName ?? alias);
      else if (isActive && included) included.forEach(visit);
      else if (isActive) {
        directives.push(directive);
        if (keyword === "hostname") hostName ??= args[0]?.replaceAll("%h", () => alias);
      }
    }
  }
  [config.user, config.system].forEach(visit);
  return { host: hostName ?? alias, directives };
}
