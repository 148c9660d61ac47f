import { bubblewrapPlan } from "../backends/bubblewrap.js";
import { landlockRules } from "../backends/landlock.js";
import type { Confinement } from "../confinement.js";

export interface ProgramSpec {
  readonly argv: readonly [string, ...string[]];
  readonly cwd: string;
  readonly env: Readonly<Record<string, string>>;
}

/** What a supervisor that outlives the daemon prints around the exit code. */
export type ExitMark = readonly [before: string, after: string];

const MEGABYTE = 1024 * 1024;

const tagged = (tag: string, values: readonly (string | number)[]): string[] => values.map((value) => tag + value);

function confinementItems(confinement: Confinement): string[] {
  const { processes, memoryMb, sandbox } = confinement;
  const items = [
    "C",
    ...tagged("P", processes ? [processes] : []),
    ...tagged("M", memoryMb ? [memoryMb * MEGABYTE] : []),
  ];
  if (sandbox.kind === "bubblewrap") {
    const { command, checks, lateSteps } = bubblewrapPlan(sandbox.file, confinement);
    return [...items, ...tagged("W", command), ...tagged("V", checks), ...tagged("R", lateSteps)];
  }
  const { read, write } = landlockRules(confinement.zones);
  // Landlock does not see a connection to a socket's path, and the daemon's is one.
  return [...items, "U", "l/", ...tagged("r", read), ...tagged("w", write)];
}

/** What the supervisor starts, and how. native/supervisor.h names the tags. */
export function encodeLaunchPlan(
  { argv, cwd, env }: ProgramSpec,
  isGated: boolean,
  confinement?: Confinement,
  lasting?: ExitMark,
): Buffer {
  const variables = Object.entries({ ...env, ...confinement?.env }).map((pair) => pair.join("="));
  const items = [
    ...tagged("A", argv),
    ...tagged("E", variables),
    `D${cwd}`,
    ...(isGated ? ["G"] : []),
    ...tagged("L", lasting ?? []),
    ...(confinement ? confinementItems(confinement) : []),
  ];
  // A NUL inside an item would begin another, with a tag of its author's choice.
  if (items.some((item) => item.includes("\0"))) throw new Error("an argument, variable or path has a NUL character");
  return Buffer.from(`${items.join("\0")}\0`);
}
