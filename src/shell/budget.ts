import type { Limits, QuickLimit } from "./limits.js";

/** Enough for a loop with a few commands in its body. */
const WORK_PER_ITEM = 2000;

export class OverBudget extends Error {}

/** `summarizesNumbers`: keep number ranges summarized, on the assumption that no rule distinguishes their numbers. */
export type AnalysisPass =
  { readonly isExact: false } | { readonly isExact: true; readonly summarizesNumbers: boolean };

/** Bounds one pass over a request, however its loops, braces and variables multiply, and records what was skipped. */
export class Budget {
  /** The quick limits that were exceeded, each of which led to a summary. */
  readonly exceeded = new Set<QuickLimit>();
  /** Something was skipped without a summary. */
  isIncomplete = false;
  readonly maxSteps: number;
  globNamesLeft: number;
  private left: number;
  private listWorkLeft: number;

  constructor(
    readonly limits: Limits,
    length: number,
    readonly pass: AnalysisPass,
  ) {
    const { work, listWork, steps, globNames } = pass.isExact ? limits.exactPass : limits.quickPass;
    this.left = work + Math.min(48 * length, 6_000_000 + 6 * length);
    this.listWorkLeft = listWork;
    this.maxSteps = steps;
    this.globNamesLeft = globNames;
  }

  /** One unit is about the work of copying a character. */
  spend(units: number): void {
    this.left -= units;
    if (!(this.left >= 0)) throw new OverBudget();
  }

  /** Extends the budget for a list of `count` glob matches or numbers. */
  allowFor(count: number): void {
    const units = Math.min(WORK_PER_ITEM * count, this.listWorkLeft);
    this.listWorkLeft -= units;
    this.left += units;
  }

  /** Whether something of `size` must be summarized. The exact pass spends `cost` on it instead. */
  exceeds(limit: QuickLimit, size: number, cost = size): boolean {
    if (size <= this.limits.quick[limit]) return false;
    if (this.pass.isExact && !(limit === "numbers" && this.pass.summarizesNumbers)) {
      this.spend(cost);
      return false;
    }
    this.exceeded.add(limit);
    return true;
  }

  /** The first `items`, as many as this pass analyzes. */
  take<T>(limit: QuickLimit, items: readonly T[]): readonly T[] {
    return this.exceeds(limit, items.length) ? items.slice(0, this.limits.quick[limit]) : items;
  }
}
