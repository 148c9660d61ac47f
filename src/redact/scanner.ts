import { escapeRegExp } from "../common/text/escape-regexp.js";
import { matchAt, type SecretRange, type SecretRule } from "./secret-rule.js";

export interface SecretMatch extends SecretRange {
  readonly kind: string;
}

/** `complete`: the text ends here. `paused`: more follows, but a result is due now. `streaming`: it can wait. */
type Ending = "complete" | "paused" | "streaming";

interface Scan {
  readonly secrets: readonly SecretMatch[];
  /** No further text can change the result up to this offset. */
  readonly settled: number;
}

interface RulePrefix {
  readonly prefix: string;
  readonly rule: SecretRule;
}

const NOTHING = "(?!)";

const mayStartAt = (rule: SecretRule, text: string, at: number): boolean =>
  !rule.lookbehind || matchAt(rule.lookbehind, text, at) !== null;

/** Finds secrets from left to right. At one position the longest match wins, then the first rule. */
export class SecretScanner {
  private readonly anyPrefix: RegExp;
  private readonly byFirstCharacter = new Map<number, RulePrefix[]>();
  private readonly longestPrefix: number;

  constructor(rules: readonly SecretRule[]) {
    const prefixes = rules.flatMap((rule) => rule.prefixes.map((prefix) => ({ prefix, rule })));
    for (const entry of prefixes) {
      const first = entry.prefix.charCodeAt(0);
      this.byFirstCharacter.set(first, [...(this.byFirstCharacter.get(first) ?? []), entry]);
    }
    this.anyPrefix = new RegExp(prefixes.map(({ prefix }) => escapeRegExp(prefix)).join("|") || NOTHING, "g");
    this.longestPrefix = Math.max(0, ...prefixes.map(({ prefix }) => prefix.length));
  }

  /** Text before `from` is used only for lookbehinds. */
  scan(text: string, from: number, ending: Ending): Scan {
    const secrets: SecretMatch[] = [];
    const firstUnsettled = (at: number): number =>
      ending === "streaming" ? this.partialPrefixAt(text, at) : text.length;
    let settled = firstUnsettled(from);
    let hit = matchAt(this.anyPrefix, text, from);
    while (hit && hit.index < settled) {
      const secret = this.secretAt(text, hit.index, ending);
      if (secret === "undecided") return { secrets, settled: hit.index };
      if (secret) secrets.push(secret);
      const next = secret?.end ?? hit.index + 1;
      if (next > settled) settled = firstUnsettled(next);
      hit = matchAt(this.anyPrefix, text, next);
    }
    return { secrets, settled };
  }

  private secretAt(text: string, at: number, ending: Ending): SecretMatch | "undecided" | undefined {
    let best: SecretMatch | undefined;
    for (const { prefix, rule } of this.prefixesAt(text, at)) {
      if (!text.startsWith(prefix, at) || !mayStartAt(rule, text, at)) continue;
      const window = text.slice(at, at + rule.maxChars);
      const isUndecided =
        ending !== "complete" &&
        !rule.isNeverAwaited &&
        window.length < rule.maxChars &&
        rule.isUndecided(window, prefix.length);
      if (isUndecided && ending === "streaming") return "undecided";
      const span =
        (isUndecided ? rule.findPartial(window, prefix.length) : undefined) ?? rule.find(window, prefix.length);
      if (span && at + span.end > (best?.end ?? 0)) {
        best = { kind: rule.kind, start: at + span.start, end: at + span.end };
      }
    }
    return best;
  }

  /** The offset of an incomplete prefix at the end of the text, or else the text's length. */
  private partialPrefixAt(text: string, from: number): number {
    for (let at = Math.max(from, text.length - this.longestPrefix); at < text.length; at++) {
      const rest = text.slice(at);
      for (const { prefix, rule } of this.prefixesAt(text, at)) {
        if (rule.isNeverAwaited) continue;
        if (prefix.length > rest.length && prefix.startsWith(rest) && mayStartAt(rule, text, at)) return at;
      }
    }
    return text.length;
  }

  private prefixesAt(text: string, at: number): readonly RulePrefix[] {
    return this.byFirstCharacter.get(text.charCodeAt(at)) ?? [];
  }
}
