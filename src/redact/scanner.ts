import { escapeRegExp } from "../common/text/escape-regexp.js";
import { matchAt, type SecretRule, type Span } from "./secret-rule.js";

export interface SecretMatch extends Span {
  readonly kind: string;
}

/** `whole`: the text ends here. `paused`: more follows, but an answer is due now. `streaming`: it can wait. */
export type Ending = "whole" | "paused" | "streaming";

export interface Scan {
  readonly secrets: readonly SecretMatch[];
  /** Up to here no further text can change the result. */
  readonly settled: number;
}

interface RulePrefix {
  readonly prefix: string;
  readonly rule: SecretRule;
}

const NOTHING = "(?!)";

const mayStartAt = (rule: SecretRule, text: string, at: number): boolean =>
  !rule.lookbehind || matchAt(rule.lookbehind, text, at) !== null;

/** Finds secrets from left to right. Where several rules match at one place, the longest wins, then the first. */
export class SecretScanner {
  private readonly anyPrefix: RegExp;
  private readonly byFirstCharacter = new Map<number, RulePrefix[]>();
  private readonly longestPrefix: number;

  constructor(rules: readonly SecretRule[]) {
    const openings = rules.flatMap((rule) => rule.prefixes.map((prefix) => ({ prefix, rule })));
    for (const opening of openings) {
      const first = opening.prefix.charCodeAt(0);
      this.byFirstCharacter.set(first, [...(this.byFirstCharacter.get(first) ?? []), opening]);
    }
    this.anyPrefix = new RegExp(openings.map(({ prefix }) => escapeRegExp(prefix)).join("|") || NOTHING, "g");
    this.longestPrefix = Math.max(0, ...openings.map(({ prefix }) => prefix.length));
  }

  /** Text before `from` is only looked back at. */
  scan(text: string, from: number, ending: Ending): Scan {
    const secrets: SecretMatch[] = [];
    const partOpening = (at: number): number => (ending === "streaming" ? this.partialPrefixAt(text, at) : text.length);
    let settled = partOpening(from);
    let hit = matchAt(this.anyPrefix, text, from);
    while (hit && hit.index < settled) {
      const secret = this.secretAt(text, hit.index, ending);
      if (secret === "open") return { secrets, settled: hit.index };
      if (secret) secrets.push(secret);
      const next = secret?.end ?? hit.index + 1;
      if (next > settled) settled = partOpening(next);
      hit = matchAt(this.anyPrefix, text, next);
    }
    return { secrets, settled };
  }

  private secretAt(text: string, at: number, ending: Ending): SecretMatch | "open" | undefined {
    let best: SecretMatch | undefined;
    for (const { prefix: start, rule } of this.prefixesAt(text, at)) {
      if (!text.startsWith(start, at) || !mayStartAt(rule, text, at)) continue;
      const window = text.slice(at, at + rule.maxChars);
      const isOpen = ending !== "whole" && window.length < rule.maxChars && rule.isUndecided(window, start.length);
      if (isOpen && ending === "streaming") return "open";
      const span = (isOpen ? rule.findPartial(window, start.length) : undefined) ?? rule.find(window, start.length);
      if (span && at + span.end > (best?.end ?? 0)) {
        best = { kind: rule.kind, start: at + span.start, end: at + span.end };
      }
    }
    return best;
  }

  /** Where the text ends in the first characters of an opening, or else its length. */
  private partialPrefixAt(text: string, from: number): number {
    for (let at = Math.max(from, text.length - this.longestPrefix); at < text.length; at++) {
      const rest = text.slice(at);
      for (const { prefix: start, rule } of this.prefixesAt(text, at)) {
        if (start.length > rest.length && start.startsWith(rest) && mayStartAt(rule, text, at)) return at;
      }
    }
    return text.length;
  }

  private prefixesAt(text: string, at: number): readonly RulePrefix[] {
    return this.byFirstCharacter.get(text.charCodeAt(at)) ?? [];
  }
}
