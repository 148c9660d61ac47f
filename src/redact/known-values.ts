import { literalRule, type SecretRule, WELL_KNOWN_PATH } from "./secret-rule.js";

export const PREFIX_CHARS = 6;
/** A shorter part of a value could be an ordinary word. */
export const MIN_PARTIAL_CHARS = 10;

/** Masking these would mangle ordinary output, and the masks would give the value away. */
const TOO_PLAIN: readonly RegExp[] = [
  /^.{0,5}$/s,
  /^(?:[A-Za-z][a-z]{0,10}|[A-Z]{1,11}|[0-9]{1,9})$/,
  /^v?[0-9]{1,4}(?:\.[0-9]{1,4}){1,3}$/,
  WELL_KNOWN_PATH,
];

export const isTooPlain = (value: string): boolean => TOO_PLAIN.some((plain) => plain.test(value));

/** The value as it is, with a terminal's CRLF line breaks, and inside a JSON string. */
export const formsOf = (value: string): string[] => [
  value,
  value.replaceAll("\n", "\r\n"),
  JSON.stringify(value).slice(1, -1),
];

export function rulesForValues(values: readonly string[]): SecretRule[] {
  const forms = values
    .map((value) => value.trim())
    .filter((value) => !isTooPlain(value))
    .flatMap(formsOf);
  return [...new Set(forms)].map((form) => literalRule("variable", form, PREFIX_CHARS, MIN_PARTIAL_CHARS));
}
