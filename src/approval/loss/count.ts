import type { Target } from "../../policy/target.js";
import type { Match } from "../../policy/verdict.js";
import { countChanges } from "./changes.js";
import { collectExtent, findUnrestorable } from "./files.js";
import { gitLineOf } from "./git-line.js";
import type { Loss } from "./loss.js";
import { type FileState, Tally } from "./tally.js";
import { countUntracked } from "./untracked.js";

/** For a count that someone waits for. */
export const QUICK_COUNT_MS = 3000;

/** What a request would lose, at one moment. */
export interface Count {
  readonly loss: readonly Loss[];
  readonly unrestorable: ReadonlyMap<string, FileState>;
  readonly startedAt: number;
  /** It ran out of time, so there may be other unrestorable files. */
  readonly isCutShort: boolean;
}

/** The unrestorable files of `now` that `before` does not hold. One that was cut short holds all that are older than it. */
export function addedSince(before: Count, now: Count): string[] {
  return [...now.unrestorable]
    .filter(([path]) => !before.unrestorable.has(path))
    .filter(([, { ctimeMs }]) => !before.isCutShort || Math.floor(ctimeMs) > before.startedAt)
    .map(([path]) => path);
}

async function countTarget(target: Target, tally: Tally): Promise<void> {
  if (target.kind === "unknown") tally.mayBeMore = true;
  else if (target.kind !== "repository") await collectExtent(target, tally);
  else {
    const count = target.loses === "changes" ? countChanges : countUntracked;
    await count(target.cwd, gitLineOf(target.args), tally, target.home);
  }
}

async function countTargets(kind: Loss["kind"], targets: readonly Target[], tally: Tally): Promise<void> {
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

/** What the matched commands would destroy, as far as it can be found before `signal` ends. It never fails. */
export async function countLoss(rules: readonly Match[], signal = AbortSignal.timeout(QUICK_COUNT_MS)): Promise<Count> {
  const startedAt = Date.now();
  // The matches of one request share their targets.
  const all = [...new Set([...new Set(rules.map(({ targets }) => targets ?? []))].flat())];
  const unrestorable = new Map<string, FileState>();
  let isCutShort = false;
  const countKind = async (kind: Loss["kind"]): Promise<Loss> => {
    const targets = all.filter(({ loses }) => loses === kind);
    const tally = new Tally(signal);
    await countTargets(kind, targets, tally).catch(() => {
      isCutShort = true;
      tally.mayBeMore = true;
    });
    for (const [path, state] of tally.unrestorable) unrestorable.set(path, state);
    const isProvisional = targets.some((target) => target.isProvisional);
    const bound = boundOf(tally, isProvisional);
    return {
      kind,
      files: bound === "unknown" ? 0 : tally.files.size,
      unrestorable: bound === "unknown" ? 0 : tally.unrestorable.size,
      complete: bound === undefined,
      ...(bound && { bound }),
      ...(tally.takesRepository && { repository: true }),
    };
  };
  const loss = await Promise.all([...new Set(all.map(({ loses }) => loses))].map(countKind));
  return { loss, unrestorable, startedAt, isCutShort };
}
