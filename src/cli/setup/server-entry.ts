import { basename, join, resolve } from "node:path";
import { PACKAGE_ROOT } from "../../common/package-info.js";
import { type ClientFlags, policyFilesOf, workspaceOf } from "../client-flags.js";

/** How a client starts a server. */
export interface ServerEntry {
  readonly command: string;
  readonly args: readonly string[];
  readonly env?: Readonly<Record<string, string>>;
}

export const MAIN: string = join(PACKAGE_ROOT, "dist/cli/main.js");

const PTYGATE = /(^|\/)(ptygate(@[^/]*)?|cli\/main\.js)$/;
const LAUNCHER = /^(node(js|-?\d+)?|npx|-y|--yes)$/;

export function argumentsFromFlags(flags: ClientFlags): string[] {
  const workspace = flags.workspace && workspaceOf(flags);
  const given = Object.entries({ level: flags.level, workspace, toolset: flags.toolset, name: flags.name });
  return [
    ...given.flatMap(([flag, value]) => (value ? [`--${flag}`, value] : [])),
    ...policyFilesOf(flags).flatMap((file) => ["--policy", file]),
  ];
}

/** Clients strip these, and their ptygate would then have another policy and daemon than the human's. */
function locatingVariables(): ServerEntry["env"] {
  const names = process.env.PTYGATE_HOME ? ["PTYGATE_HOME"] : ["XDG_CONFIG_HOME", "XDG_STATE_HOME"];
  const set = names.flatMap((name) => (process.env[name] ? [[name, resolve(process.env[name])]] : []));
  return set.length > 0 ? Object.fromEntries(set) : undefined;
}

/** Absolute paths: an editor's PATH is seldom the shell's, and often includes directories that an agent can write. */
export function serverEntry(args: readonly string[]): ServerEntry {
  const env = locatingVariables();
  return { command: process.execPath, args: [MAIN, ...args], ...(env && { env }) };
}

/** An entry's command line, parted after ptygate. Undefined if it does more than start ptygate on this machine. */
export function launchOf(entry: unknown): { program: string[]; args: string[] } | undefined {
  const { command, args = [] } = Object(entry);
  const words: unknown[] = Array.isArray(args) ? [command, ...args].flat() : [];
  if (!words.every((word) => typeof word === "string")) return undefined;
  const at = words.findIndex((word) => word !== process.execPath && !LAUNCHER.test(basename(word)));
  return PTYGATE.test(words[at] ?? "") ? { program: words.slice(0, at + 1), args: words.slice(at + 1) } : undefined;
}

export const argumentsFromEntry = (entry: unknown): string[] | undefined => launchOf(entry)?.args;

/** A second set-up must not drop `--level high` silently, so a flag stays until it is given again. */
export function mergedArguments(old: readonly string[], given: readonly string[]): string[] {
  const isReplaced = (flag: string | undefined, value: string | undefined): boolean =>
    given.some((word, at) => at % 2 === 0 && word === flag && (flag !== "--policy" || given[at + 1] === value));
  const words = old.flatMap((word) => word.match(/^(--\w+)=(.*)$/s)?.slice(1) ?? word);
  const kept = words.filter((word, at) => !isReplaced(word, words[at + 1]) && !isReplaced(words[at - 1], word));
  return [...kept, ...given];
}
