import { lstatSync } from "node:fs";
import { dirname } from "node:path";
import { tryOrUndefined } from "../../common/errors.js";
import type { LossTarget } from "../../policy/loss-target.js";
import type { Match } from "../../policy/verdict.js";
import type { FileState } from "../../undo/survey/file-walker.js";
import { countCoverage } from "./count-coverage.js";
import { collectExtent, findUnrestorable } from "./deleted-files.js";
import { countChanges } from "./git-changes.js";
import { countUntracked } from "./git-clean.js";
import { gitInvocationOf } from "./git-invocation.js";
import type { Loss } from "./loss.js";
import { isIgnoreFile, Tally } from "./tally.js";
import { type UndoCoverage, withGap } from "./undo-coverage.js";
import type { UndoIndex } from "./undo-index.js";

/** The time limit of a count that someone is waiting for. */
export const QUICK_COUNT_MS = 3000;

/** What a request would lose, at one moment. */
export interface LossCount {
  readonly loss: readonly Loss[];
  readonly unrestorable: ReadonlyMap<string, FileState>;
  readonly startedAt: number;
  /** It ran out of time, so there may be other unrestorable files. */
  readonly timedOut: boolean;
  /** Absent if nothing is at stake, or the count is not for a human. */
  readonly undo?: UndoCoverage | undefined;
}

/** Tests whether a directory or an ancestor was renamed after `timeMs`, which changes no file's timestamps. */
function movedSince(timeMs: number): (directory: string) => boolean {
  const cache = new Map([["/", false]]);
  const isRenamed = (directory: string): boolean => {
    const stats = tryOrUndefined(() => lstatSync(directory));
    return !!stats && Math.floor(stats.ctimeMs) > timeMs && stats.ctimeMs !== stats.mtimeMs;
  };
  return function isMoved(directory): boolean {
    const answer = cache.get(directory) ?? (isRenamed(directory) || isMoved(dirname(directory)));
    cache.set(directory, answer);
    return answer;
  };
}

/** The unrestorable files that only `now` has. A count that timed out covers all that existed at its start. */
export function addedSince({ unrestorable, timedOut, startedAt }: LossCount, now: LossCount): string[] {
  const isMoved = movedSince(startedAt);
  return [...now.unrestorable]
    .filter(([path]) => !unrestorable.has(path))
    .filter(([path, { ctimeMs }]) => !timedOut || Math.floor(ctimeMs) > startedAt || isMoved(dirname(path)))
    .map(([path]) => path);
}

async function countTarget(target: LossTarget, tally: Tally): Promise<void> {
  if (target.kind === "unknown") tally.mayBeMore = true;
  else if (target.kind !== "repository") await collectExtent(target, tally);
  else {
    const count = target.loses === "changes" ? countChanges : countUntracked;
    await count(target.cwd, gitInvocationOf(target.args), tally, target.home);
  }
}

async function countTargets(kind: Loss["kind"], targets: readonly LossTarget[], tally: Tally): Promise<void> {
  for (const target of targets) {
    const before = tally.files.size;
    await countTarget(target, tally).finally(() => {
      tally.mayBeFewer ||= !!target.isUpperBound && tally.files.size > before;
    });
  }
  if (kind === "files")
    await findUnrestorable(tally.files, tally, (path, state) => tally.unrestorable.set(path, state));
}

function boundOf({ files, mayBeMore, mayBeFewer }: Tally, isProvisional: boolean): Loss["bound"] {
  if (files.size === 0) return mayBeMore || isProvisional ? "unknown" : undefined;
  if (mayBeFewer) return mayBeMore || isProvisional ? "unknown" : "upper";
  return mayBeMore ? "lower" : isProvisional ? "provisional" : undefined;
}

function lossOf(kind: Loss["kind"], targets: readonly LossTarget[], tally: Tally): Loss {
  const isProvisional = targets.some((target) => target.isProvisional);
  const bound = boundOf(tally, isProvisional);
  return {
    kind,
    files: bound === "unknown" ? 0 : tally.files.size,
    unrestorable: bound === "unknown" ? 0 : tally.unrestorable.size,
    complete: bound === undefined,
    ...(bound && { bound }),
    ...(tally.deletesRepository && { repository: true }),
  };
}

const changesWhatIsIgnored = ({ changesIgnoreFile, files }: Tally): boolean =>
  changesIgnoreFile || [...files.keys()].some(isIgnoreFile);

/** The matches of one request share their targets. */
const targetsIn = (rules: readonly Match[]): LossTarget[] => [
  ...new Set([...new Set(rules.map(({ targets }) => targets ?? []))].flat()),
];

async function tallyAll(
  all: readonly LossTarget[],
  signal: AbortSignal,
  undo: UndoIndex | undefined,
): Promise<{ count: LossCount; tallies: Tally[] }> {
  const startedAt = Date.now();
  const tallies = new Map([...new Set(all.map(({ loses }) => loses))].map((kind) => [kind, new Tally(signal, undo)]));
  const targetsOf = (kind: Loss["kind"]): LossTarget[] => all.filter(({ loses }) => loses === kind);
  let timedOut = false;
  await Promise.all(
    [...tallies].map(([kind, tally]) =>
      countTargets(kind, targetsOf(kind), tally).catch(() => {
        timedOut = true;
        tally.mayBeMore = true;
      }),
    ),
  );
  // `git clean` deletes what another part of the line has stopped git from ignoring.
  const untracked = all.length > 1 && tallies.get("untracked");
  if (untracked) untracked.mayBeMore ||= [...tallies.values()].some(changesWhatIsIgnored);

  const unrestorable = new Map<string, FileState>();
  for (const tally of tallies.values()) for (const [path, state] of tally.unrestorable) unrestorable.set(path, state);
  const loss = [...tallies].map(([kind, tally]) => lossOf(kind, targetsOf(kind), tally));
  return { count: { loss, unrestorable, startedAt, timedOut }, tallies: [...tallies.values()] };
}

/** What the matched commands would destroy, as far as it can be counted before `signal` aborts. It never rejects. */
export async function countLoss(
  rules: readonly Match[],
  signal: AbortSignal = AbortSignal.timeout(QUICK_COUNT_MS),
  undo?: UndoIndex,
): Promise<LossCount> {
  return (await tallyAll(targetsIn(rules), signal, undo)).count;
}

/** The same, with what undo could bring back of it. */
export async function countLossAndCoverage(
  rules: readonly Match[],
  signal: AbortSignal,
  undo: UndoIndex | undefined,
): Promise<LossCount> {
  const targets = targetsIn(rules);
  const { count, tallies } = await tallyAll(targets, signal, undo);
  const coverage = await countCoverage(
    tallies,
    count.loss.every(({ complete, bound }) => complete || bound === "upper"),
  );
  const isRemote = targets.some((target) => target.kind === "unknown" && target.isRemote);
  return { ...count, undo: isRemote ? withGap("remote", coverage) : coverage };
}
