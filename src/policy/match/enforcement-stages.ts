// What the text check leaves to the exec gate, and what the exec gate leaves to the sandbox or allows because nothing is
// lost.

import { dirname, join } from "node:path/posix";
import type { Scope } from "../../shell/walk/scope.js";
import { hasGap, knownRuns, SOME } from "../../shell/word.js";
import type { CommandAnalyzer } from "../analyze/command-analyzer.js";
import type { RequestStep } from "../analyze/step.js";
import type { ExecFacts, Facts } from "../facts.js";
import type { PathUse } from "../paths/place-classifier.js";
import { SimulatedDisk } from "../paths/simulated-disk.js";
import { listOf } from "../rules/rule-schema.js";
import type { SourcedRule } from "../rules/rule-set.js";
import { tablesFor } from "../tables/tables.js";
import { YES } from "../truth.js";

export const startsUnderGate = ({ backing }: Facts, scope: Scope): boolean =>
  backing !== undefined && scope.host === undefined;

/** Whether the exec gate or the sandbox will decide an uncertain match. The exec gate sees neither input nor redirects. */
export function isDecidedLater(facts: Facts, step: RequestStep, paths: readonly PathUse[]): boolean {
  const isWrite = paths.some(({ access }) => access === "write");
  const isFed = step.kind === "typed" || (paths.length === 0 && step.inputs.length > 0);
  return startsUnderGate(facts, step.scope) && !isFed && (!isWrite || facts.backing === "sandbox");
}

function losesWork({ path, unknown, remote }: PathUse, { files }: Facts, exec: ExecFacts): boolean {
  if (unknown || remote) return true;
  if (!hasGap(path)) return exec.canChange(path, true) && exec.containsOlderWork(path);
  // An unfiltered search deletes everything in its directory. A search by name, such as `*.o`, matters if git tracks a
  // match.
  const [directory = "/", ...names] = knownRuns(path);
  const takesAll = path.endsWith(SOME) && names.every((run) => /^\/?$/.test(run)) && directory.endsWith("/");
  return exec.canChange(directory, true) && (takesAll ? exec.containsOlderWork(directory) : files.tracked(path));
}

/** At the exec gate, narrows the paths that an `ask` rule matched to those that are worth a question. */
export function pathsWorthAsking(
  { definition, layer }: SourcedRule,
  paths: readonly PathUse[],
  { facts, places }: CommandAnalyzer,
): readonly PathUse[] {
  const { exec } = facts;
  if (!exec || definition.decision !== "ask") return paths;
  if (definition.loses === "files")
    return paths.filter((use) => use.access !== "delete" || losesWork(use, facts, exec));
  if (layer !== "preset" || !exec.isShielded) return paths;
  const named = listOf(definition.path?.in);
  const isAboutOutside = named.includes("outside") && !named.includes("workspace");
  // The sandbox controls access to these paths, unless a human has approved an elevation.
  const isSandboxMatter = (use: PathUse): boolean =>
    !use.remote && ((isAboutOutside && use.access === "write") || places.isIn(use, "hidden", false) === YES);
  return paths.filter((use) => !isSandboxMatter(use));
}

/** Whether `rule` protects only the repository that the program runs in, and that is a temporary one, such as a test's. */
export function isInTempRepository({ definition }: SourcedRule, step: RequestStep, analysis: CommandAnalyzer): boolean {
  const { exec, files } = analysis.facts;
  const entry = tablesFor(step.program).repository.find(({ covers }) => listOf(covers).includes(definition.id));
  let [top] = step.cwds;
  if (!exec || !entry || top === undefined || step.scope.via.length > 0) return false;
  const given = [...step.args.options.map(({ name }) => name), ...step.variables().map(([name]) => name)];
  if (listOf(entry.elsewhere).some((name) => given.includes(name))) return false;
  // Through a symlink it could be any repository.
  if (new SimulatedDisk(files).resolve(top) !== top) return false;
  // A directory with its own HEAD may be a bare repository.
  for (; files.kind(join(top, entry.folder)) === "absent"; top = dirname(top)) {
    if (top === "/" || files.kind(join(top, "HEAD")) !== "absent") return false;
  }
  const path = join(top, entry.folder);
  // A `.git` file belongs to a work tree of some other repository.
  if (files.kind(path) !== "folder") return false;
  const flags = { many: true, deep: true, unknown: false, remote: false, isNew: false };
  const use: PathUse = { path, spelled: path, access: "delete", from: undefined, ...flags };
  return analysis.places.zoneOf(use) === "scratch" || !exec.containsOlderWork(path);
}
