import type { SecretRule } from "./secret-rule.js";

/** Each is searched for in all output. */
const MAX_SECRETS = 200;

/** Fields that hold only ptygate's words. Programs act on them, so a password such as "secret" must leave them whole. */
const FIXED_FIELDS = new Set([
  "id",
  "kind",
  "tool",
  "scopes",
  "bound",
  "loses",
  "enforcement",
  "source",
  "terminal",
  "created_at",
  "expires_at",
]);

/** A part of one is never masked, or an agent could spell it out by printing guesses. */
function ruleFor(value: string): SecretRule {
  return {
    kind: "secret",
    prefixes: [value.slice(0, 2)],
    maxChars: value.length,
    find: (text) => (text === value ? { start: 0, end: value.length } : undefined),
    isUndecided: (text) => value.startsWith(text),
    findPartial: () => undefined,
  };
}

/** As it is, inside a JSON string, a URL or single quotes, and in base64 with and without the Enter. */
function encodingsOf(value: string): string[] {
  const base64 = (text: string): string => Buffer.from(text).toString("base64");
  const url = encodeURIComponent(Buffer.from(value).toString());
  return [
    value,
    value.trim(),
    JSON.stringify(value).slice(1, -1),
    url,
    value.replaceAll("'", "'\\''"),
    base64(value),
    base64(`${value}\n`),
  ];
}

/** What humans have typed at password prompts. It is masked however short or plain it is, from that moment on. */
export class TypedSecrets {
  /** A new array after each change. */
  rules: readonly SecretRule[] = [];
  #values: string[] = [];

  get values(): readonly string[] {
    return this.#values;
  }

  add(value: string): void {
    this.#values = [...this.#values.filter((other) => other !== value), value].slice(-MAX_SECRETS);
    this.rules = [...new Set(this.#values.flatMap(encodingsOf))].filter(Boolean).map(ruleFor);
  }

  /** For what a human is otherwise shown whole. The length stays, as offsets point into it. */
  blankedIn<T>(shown: T): T {
    if (this.#values.length === 0) return shown;
    const blank = (text: string): string =>
      this.#values.reduce((rest, value) => rest.replaceAll(value, "•".repeat(value.length)), text);
    const blanked = (key: string, value: unknown): unknown => {
      if (FIXED_FIELDS.has(key)) return value;
      if (Array.isArray(value)) return value.map((item) => blanked("", item));
      if (typeof value !== "object" || value === null) return typeof value === "string" ? blank(value) : value;
      return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, blanked(name, item)]));
    };
    return blanked("", shown) as T;
  }
}
