// Tells the client's own processes from the commands that they start.
import { basename, dirname, isAbsolute, join } from "node:path";
import { isWithin } from "../../../policy/paths/path-glob.js";
import { realPathOf } from "../../../sandbox/disk.js";
import type { PathZones } from "../../../sandbox/zones.js";
import type { AgentProfile } from "./profile-schema.js";

export interface Program {
  /** Its real path. */
  readonly file: string;
  readonly argv: readonly string[];
}

/** For a program that one of the client's own processes starts. `roots` are the packages that it is installed in. */
export function isOwnProgram(
  { process, programs }: AgentProfile,
  roots: readonly string[],
  { file, argv }: Program,
  zones: PathZones,
): boolean {
  const isInstalled = (path: string): boolean => roots.some((root) => isWithin(path, root));
  const [name = "", ...args] = argv;
  // Claude Code's one file is also its `rg`, by that name.
  if (isInstalled(file) && process.own?.includes(basename(name))) return true;
  const script = args.find((word) => !word.startsWith("-")) ?? "";
  const isNode = /^(?:node|nodejs|bun)$/.test(basename(file));
  const real = isNode && isAbsolute(script) && programs.includes(basename(script)) && realPathOf(script);
  // Where the agent can change the client itself, as when home is the workspace, it can change node too.
  return !!real && isInstalled(real) && (isFixed(zones, file) || !isFixed(zones, real));
}

const isFixed = (zones: PathZones, path: string): boolean =>
  isAbsolute(path) && zones.accessAt(path) === "read" && !zones.isInWritableZone(path);

export function isPreamble({ process }: AgentProfile, zones: PathZones, { file, argv }: Program): boolean {
  const line = [basename(file), ...argv.slice(1), ""].join("\0");
  return !!process.preamble?.some((pattern) => new RegExp(pattern).test(line)) && isFixed(zones, file);
}

/** A helper may be a shell script, as lsb_release is, or one name of a program that has several, as in BusyBox. */
export function isHelper(
  { process }: AgentProfile,
  zones: PathZones,
  { file, argv }: Program,
  roots: readonly string[],
): boolean {
  const [given = "", script = ""] = argv;
  const isScript = /^(?:ba|da)?sh$/.test(basename(file)) && isFixed(zones, script);
  const name = basename(isScript ? script : given);
  if (!isFixed(zones, file) || !process.helpers.includes(name)) return false;
  // The caller chooses the first argument, so the file must bear it out.
  const isOwnFile =
    roots.includes(file) || (roots.some((root) => isWithin(file, root)) && !!process.own?.includes(basename(file)));
  return (
    isScript ||
    isOwnFile ||
    basename(file) === name ||
    [dirname(file), "/usr/bin"].some((folder) => realPathOf(join(folder, name)) === file)
  );
}

/** The model's own command, without what the client puts around it for its shell. */
export function commandTextOf({ process: { shell_text } }: AgentProfile, script: string): string {
  const text = shell_text && new RegExp(shell_text.pattern).exec(script)?.[1];
  if (text === undefined) return script;
  return shell_text?.is_quoted ? text.replace(/'"'"'|'\\''/g, "'") : text;
}
