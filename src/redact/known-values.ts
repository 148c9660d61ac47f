import { type Rule, WELL_KNOWN_PATH } from "./rule.js";

const OPENING_CHARS = 6;
/** Less of a value than this may as well be an ordinary word. */
const BEGUN_CHARS = 10;

/** Masking these would mangle ordinary output, and the masks would give the value away. */
const TOO_PLAIN: readonly RegExp[] = [
  /^.{0,5}$/s,
  /^(?:[A-Za-z][a-z]{0,10}|[A-Z]{1,11}|[0-9]{1,9})$/,
  /^v?[0-9]{1,4}(?:\.[0-9]{1,4}){1,3}$/,
  WELL_KNOWN_PATH,
];

function valueRule(value: string): Rule {
  return {
    kind: "variable",
    starts: [value.slice(0, OPENING_CHARS)],
    reach: value.length,
    find: (text) => (text === value ? { start: 0, end: value.length } : undefined),
    isOpen: (text) => value.startsWith(text),
    findBegun: (text) => (text.length >= BEGUN_CHARS ? { start: 0, end: text.length } : undefined),
  };
}

/** Each value as it is, as a terminal prints its line ends, and inside a JSON string. */
export function rulesForValues(values: readonly string[]): Rule[] {
  const forms = values
    .map((value) => value.trim())
    .filter((value) => !TOO_PLAIN.some((plain) => plain.test(value)))
    .flatMap((value) => [value, value.replaceAll("\n", "\r\n"), JSON.stringify(value).slice(1, -1)]);
  return [...new Set(forms)].map(valueRule);
}
