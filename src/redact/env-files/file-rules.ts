import { formsOf, MIN_PARTIAL_CHARS, PREFIX_CHARS } from "../known-values.js";
import type { SecretMatch } from "../scanner.js";
import { literalRule, type SecretRule, WELL_KNOWN_PATH } from "../secret-rule.js";
import type { FileSecret } from "./file-secrets.js";
import { readsAsWords } from "./secret-likeness.js";

export interface KnownFileSecret extends FileSecret {
  /** The agent cannot read its file, so masking must not confirm a guess at the start of it. */
  readonly isOutOfReach: boolean;
}

const KIND = "env-file";

// An agent can write these files, and so choose values that make the search slow. These limits keep it linear.
const MAX_RULES_PER_FIRST_CHARACTER = 100;
const MAX_REPEATS_OF_PREFIX = 8;

/** A value's own start, and not the start of another with the same name, is masked only if the whole of it follows. */
function ruleFor(form: string, lead: string, isOutOfReach: boolean): SecretRule {
  const rule = literalRule(KIND, lead + form, PREFIX_CHARS, MIN_PARTIAL_CHARS);
  if (!lead && !isOutOfReach) return rule;
  const range = { start: lead.length, end: rule.maxChars };
  const find: SecretRule["find"] = (text, from) => rule.find(text, from) && range;
  return { ...rule, find, findPartial: () => undefined, isNeverAwaited: isOutOfReach };
}

export function rulesForFileSecrets(secrets: readonly KnownFileSecret[]): SecretRule[] {
  const seen = new Set<string>();
  const counts = new Map<string, number>();
  const isAffordable = (text: string): boolean => {
    if (
      seen.has(text) ||
      text.split(text.slice(0, PREFIX_CHARS), MAX_REPEATS_OF_PREFIX + 2).length > MAX_REPEATS_OF_PREFIX + 1
    )
      return false;
    const count = (counts.get(text.charAt(0)) ?? 0) + 1;
    seen.add(text);
    counts.set(text.charAt(0), count);
    return count <= MAX_RULES_PER_FIRST_CHARACTER;
  };
  return secrets.flatMap(({ value, lead = "", isOutOfReach }) =>
    [...formsOf(value), encodeURIComponent(Buffer.from(value).toString())]
      .filter((form) => isAffordable(lead + form))
      .map((form) => ruleFor(form, lead, isOutOfReach)),
  );
}

/** The words between shell syntax, which no mask may cover. */
const WORD = /[^\s;&|<>$(){}[\]\\`'"]+/g;
/** Among words these make a pattern or a revision, as in `s?c/main*` and `HEAD^^^^`. */
const OPERATORS = /[*?^]|^!/g;
const MIN_OPAQUE_CHARS = 8;
/** An option, a path, a pattern, a URL, or the name of a host or a file. */
const MEANINGFUL = /^[-~/.*]|\.\.?\/|:\/\/|\.[a-z]{2,12}(?:$|[:/])|\/\*/;
const SECRET_LABEL = /(?:pass(?:word|wd)?|secret|token|api[_-]?key)=['"]?$/i;

/**
 * What may be masked of a file's secret in a command. The agent can put any text in such a file, so that is only a word
 * that would tell a reader nothing, or one that is given as a password.
 */
export function opaquePartsOfFileSecret(text: string, { kind, start, end }: SecretMatch): SecretMatch[] {
  const isLabelled = SECRET_LABEL.test(text.slice(Math.max(0, start - 12), start));
  // A part of a longer word is judged as that word, or a mask could take the middle out of a name.
  const before = /[\w.~/-]*$/.exec(text.slice(Math.max(0, start - 64), start))?.[0].replace(/^-[a-zA-Z]$/, "") ?? "";
  const after = /^[\w./-]*/.exec(text.slice(end, end + 64))?.[0] ?? "";
  const words = [...text.slice(start, end).matchAll(WORD)];
  return words.flatMap(({ 0: word, index }) => {
    const [from, to] = [start + index, start + index + word.length];
    const whole = (from === start ? before : "") + word + (to === end ? after : "");
    const isPath = WELL_KNOWN_PATH.test(whole);
    const isWords = readsAsWords(word.replace(OPERATORS, "-"));
    const isOpaque = word.length >= MIN_OPAQUE_CHARS && !isWords && !MEANINGFUL.test(whole);
    return !isPath && (isOpaque || (isLabelled && from === start)) ? { kind, start: from, end: to } : [];
  });
}
