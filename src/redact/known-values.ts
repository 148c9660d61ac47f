import { type SecretRule, WELL_KNOWN_PATH } from "./secret-rule.js";

const PREFIX_CHARS = 6;
/** Less of a value than this may as well be an ordinary word. */
const MIN_PARTIAL_CHARS = 10;

/** Masking these would mangle ordinary output, and the masks would give the value away. */
const TOO_PLAIN: readonly RegExp[] = [
  /^.{0,5}$/s,
  /^(?:[A-Za-z][a-z]{0,10}|[A-Z]{1,11}|[0-9]{1,9})$/,
  /^v?[0-9]{1,4}(?:\.[0-9]{1,4}){1,3}$/,
  WELL_KNOWN_PATH,
];

function valueRule(value: string): SecretRule {
  return {
    kind: "variable",
    prefixes: [value.slice(0, PREFIX_CHARS)],
    maxChars: value.length,
    find: (text) => (text === value ? { start: 0, end: value.length } : undefined),
    isUndecided: (text) => value.startsWith(text),
    findPartial: (text) => (text.length >= MIN_PARTIAL_CHARS ? { start: 0, end: text.length } : undefined),
  };
}

/** Each value as it is, as a terminal prints its line ends, and inside a JSON string. */
export function rulesForValues(values: readonly string[]): SecretRule[] {
  const forms = values
    .map((value) => value.trim())
    .filter((value) => !TOO_PLAIN.some((plain) => plain.test(value)))
    .flatMap((value) => [value, value.replaceAll("\n", "\r\n"), JSON.stringify(value).slice(1, -1)]);
  return [...new Set(forms)].map(valueRule);
}
