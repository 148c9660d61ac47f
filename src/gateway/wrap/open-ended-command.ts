import type { Match } from "../../policy/verdict.js";
import { answerKeyOf, GatedCommand } from "../exec/gated-command.js";

/** A download's redirects and retries come sooner than this. */
const LAPSE_MS = 10_000;
/** A program that keeps retrying stays denied, and a later tool call is asked about again. */
const DENIAL_MS = 60_000;

/**
 * The client itself, a server, or a shell that reads commands. Nothing shows where one of its tool calls ends, so the
 * approval of a connection or a credential lapses once it is no longer used.
 */
export class OpenEndedCommand extends GatedCommand {
  readonly #usedAt = new Map<string, number>();
  #refusedAt = 0;

  noteRefusal(): void {
    this.#refusedAt = performance.now();
  }

  forgetOldDenials(): void {
    if (performance.now() - this.#refusedAt <= DENIAL_MS) return;
    this.deniedRules.clear();
    this.deniedAccesses = 0;
  }

  override approve(basis: Parameters<GatedCommand["approve"]>[0]): this {
    for (const match of basis.approved)
      if (match.subject !== undefined) this.#usedAt.set(answerKeyOf(match), performance.now());
    return super.approve(basis);
  }

  override isApproved(match: Match): boolean {
    const key = answerKeyOf(match);
    const usedAt = this.#usedAt.get(key);
    if (usedAt !== undefined) {
      if (performance.now() - usedAt > LAPSE_MS) return false;
      this.#usedAt.set(key, performance.now());
    }
    return super.isApproved(match);
  }
}
