import { asLiteralPattern } from "../common/patterns.js";
import { matchAt, type Rule, type Span } from "./rule.js";

export interface Secret extends Span {
  readonly kind: string;
}

/** `whole`: the text ends here. `paused`: more follows, but an answer is due now. `streaming`: it can wait. */
export type Ending = "whole" | "paused" | "streaming";

export interface Scan {
  readonly secrets: readonly Secret[];
  /** Up to here no further text can change the result. */
  readonly settled: number;
}

interface Opening {
  readonly start: string;
  readonly rule: Rule;
}

const NOTHING = "(?!)";

const mayStartAt = (rule: Rule, text: string, at: number): boolean =>
  !rule.after || matchAt(rule.after, text, at) !== null;

/** Finds secrets from left to right. Where several rules match at one place, the longest wins, then the first. */
export class Scanner {
  private readonly anyOpening: RegExp;
  private readonly byFirstCharacter = new Map<number, Opening[]>();
  private readonly longestOpening: number;

  constructor(rules: readonly Rule[]) {
    const openings = rules.flatMap((rule) => rule.starts.map((start) => ({ start, rule })));
    for (const opening of openings) {
      const first = opening.start.charCodeAt(0);
      this.byFirstCharacter.set(first, [...(this.byFirstCharacter.get(first) ?? []), opening]);
    }
    this.anyOpening = new RegExp(openings.map(({ start }) => asLiteralPattern(start)).join("|") || NOTHING, "g");
    this.longestOpening = Math.max(0, ...openings.map(({ start }) => start.length));
  }

  /** Text before `from` is only looked back at. */
  scan(text: string, from: number, ending: Ending): Scan {
    const secrets: Secret[] = [];
    const partOpening = (at: number): number => (ending === "streaming" ? this.partOpening(text, at) : text.length);
    let settled = partOpening(from);
    let hit = matchAt(this.anyOpening, text, from);
    while (hit && hit.index < settled) {
      const secret = this.secretAt(text, hit.index, ending);
      if (secret === "open") return { secrets, settled: hit.index };
      if (secret) secrets.push(secret);
      const next = secret?.end ?? hit.index + 1;
      if (next > settled) settled = partOpening(next);
      hit = matchAt(this.anyOpening, text, next);
    }
    return { secrets, settled };
  }

  private secretAt(text: string, at: number, ending: Ending): Secret | "open" | undefined {
    let best: Secret | undefined;
    for (const { start, rule } of this.openingsAt(text, at)) {
      if (!text.startsWith(start, at) || !mayStartAt(rule, text, at)) continue;
      const window = text.slice(at, at + rule.reach);
      const isOpen = ending !== "whole" && window.length < rule.reach && rule.isOpen(window, start.length);
      if (isOpen && ending === "streaming") return "open";
      const span = (isOpen ? rule.findBegun(window, start.length) : undefined) ?? rule.find(window, start.length);
      if (span && at + span.end > (best?.end ?? 0)) {
        best = { kind: rule.kind, start: at + span.start, end: at + span.end };
      }
    }
    return best;
  }

  /** Where the text ends in the first characters of an opening, or else its length. */
  private partOpening(text: string, from: number): number {
    for (let at = Math.max(from, text.length - this.longestOpening); at < text.length; at++) {
      const rest = text.slice(at);
      for (const { start, rule } of this.openingsAt(text, at)) {
        if (start.length > rest.length && start.startsWith(rest) && mayStartAt(rule, text, at)) return at;
      }
    }
    return text.length;
  }

  private openingsAt(text: string, at: number): readonly Opening[] {
    return this.byFirstCharacter.get(text.charCodeAt(at)) ?? [];
  }
}
