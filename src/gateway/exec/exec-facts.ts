import { basename, resolve } from "node:path";
import { countLoss } from "../../approval/loss/count-loss.js";
import { processEnviron } from "../../common/process/procfs.js";
import { sharesVerdictWithHelpers } from "../../policy/analyze/exec-request.js";
import type { ExecFacts } from "../../policy/facts.js";
import { containsOlderWork } from "../../policy/host/older-work.js";
import { tablesFor } from "../../policy/tables/tables.js";
import type { Match } from "../../policy/verdict.js";
import { realPathOf } from "../../sandbox/disk.js";
import type { HeldExec } from "../../sandbox/supervisor/supervisor.js";
import type { PathZones } from "../../sandbox/zones.js";
import type { GatedCommand } from "./gated-command.js";
import type { ProcessOrigin, TrackedProcess } from "./lineage.js";

export interface Surroundings {
  readonly zones: PathZones | undefined;
  readonly isShielded: boolean;
  /** The variables that the terminal was given. */
  readonly baseline: Readonly<Record<string, string>>;
}

const CHANGEABLE = ["write", "scratch", "empty"];

const isChangeable = (path: string, zones: PathZones): boolean => CHANGEABLE.includes(zones.accessAt(resolve(path)));

export function execFactsOf(
  { pid }: HeldExec,
  command: GatedCommand,
  { zones, isShielded, baseline }: Surroundings,
): ExecFacts {
  let variables: [string, string][] | undefined;
  return {
    command: command.text,
    isShielded,
    deletedSingly: command.deletedSingly,
    canChange: (path, orBelow) =>
      !zones ||
      isChangeable(path, zones) ||
      (orBelow === true && zones.inside(resolve(path)).some(([, { access }]) => access === "write")),
    containsOlderWork: (path) => containsOlderWork(zones?.hostPath(path) ?? path, command.sinceNs),
    variables() {
      variables ??= Object.entries(processEnviron(pid) ?? {}).filter(([name, value]) => baseline[name] !== value);
      return variables;
    },
  };
}

/** The file that will run. Undefined for a traced process that asks for one that is not there, as in a PATH search. */
export function executableOf({ file, cwd, isTraced, pid }: HeldExec, zones: PathZones | undefined): string | undefined {
  if (!isTraced || file.startsWith("/memfd:")) return file;
  const path = resolve(cwd, file).replace(/^\/proc\/self\/|^\/dev\/(?=fd\/)/, `/proc/${pid}/`);
  return realPathOf(zones?.hostPath(path) ?? path) ?? (path.startsWith("/proc/") ? path : undefined);
}

/** Thousands of these are remembered, so only one that can have helpers keeps its arguments. */
export const noteOf = ({ file, argv }: HeldExec): TrackedProcess<GatedCommand>["program"] =>
  tablesFor(basename(file)).helpers.length > 0 ? { file, argv } : { file: "", argv: [] };

/** An installed program that starts itself, with no shell in between, for a part of what it was judged for. */
export function isHelper(
  { file, argv }: HeldExec,
  { member, parent }: ProcessOrigin<GatedCommand>,
  zones?: PathZones,
): boolean {
  const above = parent?.program;
  if (!above || member.program) return false;
  const name = basename(above.file);
  if (basename(file) !== name || basename(argv[0] ?? "") !== name) return false;
  return sharesVerdictWithHelpers([name, ...above.argv.slice(1)]) && !(zones && isChangeable(above.file, zones));
}

/** The matches about a repository's work that would lose none: it is scratch, or has no such work. */
export async function losslessMatches(rules: readonly Match[], exec: ExecFacts, zones?: PathZones): Promise<Match[]> {
  const losesNothing = async (match: Match): Promise<boolean> => {
    const { loses, paths = [], targets = [] } = match;
    if (loses === undefined || loses === "files" || paths.length === 0) return false;
    // Then the directory does not say which work tree it is.
    if (targets.length === 0 || targets.some(({ kind }) => kind === "unknown")) return false;
    if (paths.every((path) => zones?.accessAt(path) === "scratch" || !exec.containsOlderWork(path))) return true;
    const { loss } = await countLoss([match]);
    return loss.every(({ complete, files }) => complete && files === 0);
  };
  const verdicts = await Promise.all(rules.map(losesNothing));
  return rules.filter((_, at) => verdicts[at]);
}
