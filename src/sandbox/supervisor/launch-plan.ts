import { bubblewrapPlan } from "../backends/bubblewrap.js";
import { landlockRules } from "../backends/landlock.js";
import type { Confinement } from "../confinement.js";

export interface ProgramSpec {
  readonly argv: readonly [string, ...string[]];
  readonly cwd: string;
  readonly env: Readonly<Record<string, string>>;
}

/** The text that a persistent supervisor prints around the exit code. */
export type ExitMark = readonly [before: string, after: string];

const MEGABYTE = 1024 * 1024;

const tagged = (tag: string, values: readonly string[]): string[] => values.map((value) => tag + value);

function confinementItems(confinement: Confinement): string[] {
  const { processes, memoryMb, sandbox } = confinement;
  const items = ["C", ...(processes ? [`P${processes}`] : []), ...(memoryMb ? [`M${memoryMb * MEGABYTE}`] : [])];
  if (sandbox.kind === "bubblewrap") {
    const { command, checks, lateSteps } = bubblewrapPlan(sandbox.file, confinement);
    return [...items, ...tagged("W", command), ...tagged("V", checks), ...tagged("R", lateSteps)];
  }
  const { read, write } = landlockRules(confinement.zones);
  // Landlock cannot block connecting to a pathname socket, such as the daemon's, so "U" refuses all Unix sockets.
  return [...items, "U", "l/", ...tagged("r", read), ...tagged("w", write)];
}

/** Encodes what the supervisor starts, and how. native/supervisor.h defines the tags. */
export function encodeLaunchPlan(
  { argv, cwd, env }: ProgramSpec,
  isGated: boolean,
  confinement?: Confinement,
  exitMark?: ExitMark,
): Buffer {
  const variables = Object.entries({ ...env, ...confinement?.env }).map((pair) => pair.join("="));
  const items = [
    ...tagged("A", argv),
    ...tagged("E", variables),
    `D${cwd}`,
    ...(isGated ? ["G"] : []),
    ...tagged("L", exitMark ?? []),
    ...(confinement ? confinementItems(confinement) : []),
  ];
  // A NUL inside an item would inject another item, with any tag.
  if (items.some((item) => item.includes("\0"))) throw new Error("an argument, variable or path has a NUL character");
  return Buffer.from(`${items.join("\0")}\0`);
}
