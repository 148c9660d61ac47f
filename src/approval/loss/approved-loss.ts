import type { Match } from "../../policy/verdict.js";
import { shellGlob } from "../../shell/pathname-globs.js";
import { addedSince, countLoss, type LossCount } from "./count-loss.js";

/** A program that starts this soon after the last count was part of it. */
const FRESH_MS = 250;

/**
 * An approval lifts its rules for every program that the command starts, but must not make a lie of the loss that was
 * shown. This tells when one of them has to ask again.
 */
export class ApprovedLoss {
  readonly #countedAt = Date.now();

  constructor(
    private readonly rules: readonly Match[],
    private readonly count: LossCount,
  ) {}

  /** `commandStartMs` tells the files that the command made itself from work that was there before. */
  async isExceededBy(match: Match, commandStartMs: number): Promise<boolean> {
    const { loss } = this.count;
    const isNamed = this.rules.some(
      ({ id, paths }) => id === match.id && match.paths?.every((path) => paths?.includes(path)),
    );
    // Then nothing in the line could have put more there, so someone else did.
    const wasCounted = isNamed && loss.every(({ complete }) => complete);
    const seemedSafe = loss.every(
      ({ unrestorable, bound }) => !unrestorable && bound !== "lower" && bound !== "unknown",
    );
    if (wasCounted ? Date.now() - this.#countedAt < FRESH_MS : !seemedSafe && !this.#mayComeFromGlob(match))
      return false;
    const now = await countLoss([match]);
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
