import type { Match } from "../../policy/verdict.js";
import { shellGlob } from "../../shell/pathname-globs.js";
import { addedSince, countLoss, type LossCount } from "./count-loss.js";
import type { UndoIndex } from "./undo-index.js";

/** A program that starts this soon after the last count is covered by it, with no recount. */
const FRESH_MS = 250;

/**
 * An approval covers its rules for every program that the command starts, but not more loss than was shown. This
 * decides when one of those programs needs a new approval.
 */
export class ApprovedLoss {
  readonly #countedAt = Date.now();

  constructor(
    private readonly rules: readonly Match[],
    private readonly count: LossCount,
    private readonly undo: UndoIndex | undefined,
  ) {}

  /** `commandStartMs` distinguishes files that the command created from work that existed before. */
  async isExceededBy(match: Match, commandStartMs: number): Promise<boolean> {
    const { loss } = this.count;
    const isNamed = this.rules.some(
      ({ id, paths }) => id === match.id && match.paths?.every((path) => paths?.includes(path)),
    );
    // If so, no earlier part of the line could have added files there, so someone else added any new ones.
    const wasCounted = isNamed && loss.every(({ complete }) => complete);
    const seemedSafe = loss.every(
      ({ unrestorable, bound }) => !unrestorable && bound !== "lower" && bound !== "unknown",
    );
    if (wasCounted ? Date.now() - this.#countedAt < FRESH_MS : !seemedSafe && !this.#mayComeFromGlob(match))
      return false;
    const now = await countLoss([match], undefined, this.undo);
    return addedSince(this.count, now).some((path) => {
      const { birthtimeMs = 0, mtimeMs = 0 } = now.unrestorable.get(path) ?? {};
      return wasCounted || Math.max(birthtimeMs, mtimeMs) < commandStartMs;
    });
  }

  /** With an option such as `dotglob`, set in an earlier call, the shell matches more than was counted. */
  #mayComeFromGlob({ paths = [] }: Match): boolean {
    return this.rules
      .flatMap(({ targets = [] }) => targets)
      .flatMap((target) => (target.kind === "glob" ? shellGlob(target.glob.toLowerCase()) : []))
      .some((glob) => paths.some((path) => glob.test(path.toLowerCase())));
  }
}
