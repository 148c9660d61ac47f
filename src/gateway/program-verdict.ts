import { basename, resolve } from "node:path";
import { countLoss } from "../approval/loss/count.js";
import { variablesOf } from "../common/processes.js";
import type { ExecFacts } from "../policy/facts.js";
import { passesVerdictOn } from "../policy/judging/programs.js";
import { tablesFor } from "../policy/judging/tables.js";
import { holdsOlderWork } from "../policy/older-work.js";
import type { Match } from "../policy/verdict.js";
import { realPathOf } from "../sandbox/disk.js";
import type { Start } from "../sandbox/supervisor.js";
import type { Zones } from "../sandbox/zones.js";
import type { GatedCommand } from "./gated-command.js";
import type { Member, Place } from "./lineage.js";

export interface Surroundings {
  readonly zones: Zones | undefined;
  readonly isShielded: boolean;
  /** The variables that the terminal was given. */
  readonly baseline: Readonly<Record<string, string>>;
}

const CHANGEABLE = ["write", "scratch", "empty"];

const isChangeable = (path: string, zones: Zones): boolean => CHANGEABLE.includes(zones.accessAt(resolve(path)));

export function execFactsOf(
  { pid }: Start,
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
    holdsOlderWork: (path) => holdsOlderWork(zones?.onHost(path) ?? path, command.sinceNs),
    variables() {
      variables ??= Object.entries(variablesOf(pid) ?? {}).filter(([name, value]) => baseline[name] !== value);
      return variables;
    },
  };
}

/** The file that will run. Undefined for a traced process that asks for one that is not there, as in a PATH search. */
export function fileOf({ file, cwd, isTraced, pid }: Start, zones: Zones | undefined): string | undefined {
  if (!isTraced || file.startsWith("/memfd:")) return file;
  const path = resolve(cwd, file).replace(/^\/proc\/self\/|^\/dev\/(?=fd\/)/, `/proc/${pid}/`);
  return realPathOf(zones?.onHost(path) ?? path) ?? (path.startsWith("/proc/") ? path : undefined);
}

/** Thousands of these are remembered, so only one that can have helpers keeps its arguments. */
export const noteOf = ({ file, argv }: Start): Member<GatedCommand>["program"] =>
  tablesFor(basename(file)).helpers.length > 0 ? { file, argv } : { file: "", argv: [] };

/** An installed program that starts itself, with no shell in between, for a part of what it was judged for. */
export function isHelper({ file, argv }: Start, { member, parent }: Place<GatedCommand>, zones?: Zones): boolean {
  const above = parent?.program;
  if (!above || member.program) return false;
  const name = basename(above.file);
  if (basename(file) !== name || basename(argv[0] ?? "") !== name) return false;
  return passesVerdictOn([name, ...above.argv.slice(1)]) && !(zones && isChangeable(above.file, zones));
}

/** The matches about a repository's work that would lose none: it is scratch, or has no such work. */
export async function losingNothing(rules: readonly Match[], exec: ExecFacts, zones?: Zones): Promise<Match[]> {
  const losesNothing = async (match: Match): Promise<boolean> => {
    const { loses, paths = [], targets = [] } = match;
    if (loses === undefined || loses === "files" || paths.length === 0) return false;
    // Then the directory does not say which work tree it is.
    if (targets.length === 0 || targets.some(({ kind }) => kind === "unknown")) return false;
    if (paths.every((path) => zones?.accessAt(path) === "scratch" || !exec.holdsOlderWork(path))) return true;
    const { loss } = await countLoss([match]);
    return loss.every(({ complete, files }) => complete && files === 0);
  };
  const verdicts = await Promise.all(rules.map(losesNothing));
  return rules.filter((_, at) => verdicts[at]);
}
