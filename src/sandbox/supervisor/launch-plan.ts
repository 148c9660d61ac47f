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

/** What a supervisor starts. */
export interface Launch {
  readonly program: ProgramSpec;
  readonly confinement?: Confinement;
  /** With an open network, connections to these ports still go through the egress proxy. */
  readonly divertedPorts?: readonly number[];
  /** For `wrap`: the program runs under a job monitor, and starts in this place on its terminal. */
  readonly job?: "foreground" | "background";
}

function confinementItems(confinement: Confinement, divertedPorts: readonly number[]): string[] {
  const { processes, memoryMb, sandbox, hasNetwork, isNetworkGated } = confinement;
  const items = ["C", ...(processes ? [`P${processes}`] : []), ...(memoryMb ? [`M${memoryMb * MEGABYTE}`] : [])];
  if (isNetworkGated) items.push("N");
  else if (hasNetwork) items.push(...tagged("T", divertedPorts.map(String)));
  if (sandbox.kind === "bubblewrap") {
    const { command, checks, lateSteps } = bubblewrapPlan(sandbox.file, confinement);
    return [...items, ...tagged("W", command), ...tagged("V", checks), ...tagged("R", lateSteps)];
  }
  const { read, write } = landlockRules(confinement.zones);
  // Landlock cannot block connecting to a pathname socket, such as the daemon's, so with "U" the supervisor does.
  return [...items, "U", "l/", ...tagged("r", read), ...tagged("w", write)];
}

/** Encodes what the supervisor starts, and how. native/supervisor.h defines the tags. */
export function encodeLaunchPlan(
  { program: { argv, cwd, env }, confinement, divertedPorts = [], job }: Launch,
  isGated: boolean,
  exitMark?: ExitMark,
): Buffer {
  const variables = Object.entries({ ...env, ...confinement?.env }).map((pair) => pair.join("="));
  const items = [
    ...tagged("A", argv),
    ...tagged("E", variables),
    `D${cwd}`,
    ...(isGated ? ["G"] : []),
    ...(job ? [job === "foreground" ? "Jf" : "Jb"] : []),
    ...tagged("L", exitMark ?? []),
    ...(confinement ? confinementItems(confinement, divertedPorts) : []),
  ];
  // A NUL inside an item would inject another item, with any tag.
  if (items.some((item) => item.includes("\0"))) throw new Error("an argument, variable or path has a NUL character");
  return Buffer.from(`${items.join("\0")}\0`);
}
