import { setTimeout as sleep } from "node:timers/promises";
import type { Match } from "../../policy/verdict.js";
import { ApprovedLoss } from "./approved-loss.js";
import { addedSince, countLossAndCoverage, type LossCount, QUICK_COUNT_MS } from "./count-loss.js";
import { describeLoss } from "./loss.js";
import { isSameState } from "./tally.js";
import type { UndoIndex } from "./undo-index.js";

/** The time limit of a background count, and of a recount that is compared with a slow one. */
const FULL_COUNT_MS = 30_000;

/** The pause between background counts. Counting takes at most a tenth of the daemon's time. */
const PAUSE = { minMs: 500, perMsCounted: 10 };

/** A console page or a prompt is seldom more than one count behind, and each count may contain many paths. */
const MAX_COUNTS = 4;

/** A count as it was shown. An answer refers to it by `serial`. */
export interface ShownCount extends LossCount {
  readonly serial: number;
}

/** The loss that an approval was given for. */
interface Coverage {
  readonly count: LossCount;
  /** Files that changed while it was shown, such as logs. Later edits are ignored, or no approval would last. */
  readonly changing: ReadonlySet<string>;
}

const editedSince = (before: LossCount, now: LossCount): string[] =>
  [...now.unrestorable]
    .filter(([path, state]) => !isSameState(before.unrestorable.get(path) ?? state, state))
    .map(([path]) => path);

const hasNewlyTimedOut = (before: LossCount, now: LossCount): boolean => now.timedOut && !before.timedOut;

/** Leaves out what is not saved yet: a file that is being written would have its request shown again and again. */
function shownNumbersOf({ loss, undo }: LossCount): string {
  const gaps = Object.entries(undo?.unsaved ?? {}).filter(([gap]) => gap !== "pending");
  return JSON.stringify([loss, gaps.sort(), undo?.complete]);
}

function describeGrowth(paths: readonly string[], { loss }: LossCount): string {
  const [first] = paths;
  const others = paths.length > 1 ? ` and ${paths.length - 1} more` : "";
  return `${first ? `New or changed: ${first}${others}. ` : ""}It would now lose: ${loss.map(describeLoss).join(", and ")}.`;
}

/** The counts of one request, so that an approval covers no work that the approver was not shown. */
export class LossHistory {
  /** Each differs from the one before in its numbers, its unrestorable files or what undo covers. */
  #counts: ShownCount[] = [];
  /** The last count that each person saw in a listing, for answers that have no serial. */
  readonly #listed = new Map<string, LossCount>();
  /** By person, in the order of their approvals. */
  readonly #accepted = new Map<string, Coverage>();
  #refreshing: Promise<ShownCount> | undefined;
  #refreshAt = 0;
  #takesLong = false;
  readonly #closed = new AbortController();
  /** Someone who was shown no count approves what existed when the request was made. */
  readonly #atRequest: LossCount = { loss: [], unrestorable: new Map(), startedAt: Date.now(), timedOut: true };

  constructor(
    private readonly rules: readonly Match[],
    private undo?: UndoIndex,
  ) {}

  get isNeeded(): boolean {
    return this.rules.some(({ targets }) => targets);
  }

  /** The coverage of the latest approval. */
  get #coverage(): Coverage | undefined {
    return [...this.#accepted.values()].at(-1);
  }

  /** Counts now, for a caller who is waiting. */
  async count(): Promise<ShownCount> {
    // A background count does without this, or a growing log would be saved twice a second.
    if (this.undo) await this.undo.catchUp();
    return this.#count(this.#takesLong ? FULL_COUNT_MS : QUICK_COUNT_MS);
  }

  /** Resolves to the first count whose serial differs. Rejects when `signal` aborts. */
  async nextChange(serial: number, signal: AbortSignal): Promise<ShownCount> {
    for (;;) {
      const last = this.#counts.at(-1);
      if (last && last.serial !== serial) return last;
      await sleep(Math.max(this.#refreshAt - Date.now(), 0), undefined, { signal });
      if (this.#refreshAt > Date.now()) continue;
      this.#refreshing ??= this.#count(FULL_COUNT_MS).finally(() => {
        this.#refreshing = undefined;
      });
      await this.#refreshing;
    }
  }

  noteListed(person: string, serial: number): void {
    const count = this.#counts.find((one) => one.serial === serial);
    if (count) this.#listed.set(person, count);
  }

  /**
   * Records what an approval by `person` covers, given that they saw the count `serial`. If more is at stake by now,
   * returns a description of that instead, which then counts as shown to them.
   */
  async accept(person: string, serial: number | undefined): Promise<string | undefined> {
    const shown = this.#counts.find((one) => one.serial === serial) ?? this.#listed.get(person) ?? this.#atRequest;
    const now = await this.#countAgainst(shown);
    const added = addedSince(shown, now);
    if (added.length > 0 || hasNewlyTimedOut(shown, now)) {
      this.#listed.set(person, now);
      return describeGrowth(added, now);
    }
    for (const [other, { count }] of this.#accepted)
      if (other === person || addedSince(count, now).length > 0) this.#accepted.delete(other);
    this.#accepted.set(person, { count: now, changing: new Set(editedSince(shown, now)) });
    return undefined;
  }

  /** False if a later approval in the quorum found more at stake than `person` had accepted. */
  isAcceptedBy(person: string): boolean {
    return !this.isNeeded || this.#accepted.has(person);
  }

  /** Describes what is at stake beyond what was approved. Undefined if nothing is. */
  async describeExcess(): Promise<string | undefined> {
    if (!this.#coverage) return undefined;
    const { count, changing } = this.#coverage;
    const now = await this.#countAgainst(count);
    const paths = [...addedSince(count, now), ...editedSince(count, now).filter((path) => !changing.has(path))];
    if (paths.length === 0 && !hasNewlyTimedOut(count, now)) return undefined;
    return `More uncommitted work is at stake than when it was approved. ${describeGrowth(paths, now)}`;
  }

  /** For the programs that the approved command starts. */
  approved(): ApprovedLoss | undefined {
    return this.#coverage && new ApprovedLoss(this.rules, this.#coverage.count, this.undo);
  }

  /** Frees the paths, since the queue keeps a closed request for a while. */
  close(): void {
    // The default reason is an error, whose stack would keep the client and its policy in memory.
    this.#closed.abort("The request is closed.");
    this.undo = undefined;
    this.#counts = [];
    this.#listed.clear();
    this.#accepted.clear();
  }

  /** Someone who accepted a count that timed out does not have to wait for a complete one. */
  #countAgainst(earlier: LossCount): Promise<ShownCount> {
    return earlier.timedOut ? this.count() : this.#count(FULL_COUNT_MS);
  }

  async #count(budgetMs: number): Promise<ShownCount> {
    const stop = new AbortController();
    const timer = setTimeout(() => stop.abort(), budgetMs);
    const count = await countLossAndCoverage(
      this.rules,
      AbortSignal.any([stop.signal, this.#closed.signal]),
      this.undo,
    );
    clearTimeout(timer);
    const tookMs = Date.now() - count.startedAt;
    const needsFullCount = count.timedOut && budgetMs < FULL_COUNT_MS;
    this.#refreshAt = Date.now() + (needsFullCount ? 0 : Math.max(PAUSE.minMs, PAUSE.perMsCounted * tookMs));
    // After a slow but complete count, a quick one would replace exact numbers with a lower bound.
    this.#takesLong = !count.timedOut && tookMs > QUICK_COUNT_MS / 2;
    const last = this.#counts.at(-1);
    const isSame =
      last !== undefined &&
      shownNumbersOf(last) === shownNumbersOf(count) &&
      last.unrestorable.size === count.unrestorable.size &&
      [...count.unrestorable.keys()].every((path) => last.unrestorable.has(path));
    const shown = { ...count, serial: isSame ? last.serial : (last?.serial ?? 0) + 1 };
    if (!isSame && !this.#closed.signal.aborted) this.#counts = [...this.#counts, shown].slice(-MAX_COUNTS);
    return shown;
  }
}
