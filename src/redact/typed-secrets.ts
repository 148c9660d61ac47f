import { literalRule, type SecretRule } from "./secret-rule.js";

/** Bounded, since all output is searched for each one. */
const MAX_SECRETS = 200;

/** Fields whose values only ptygate writes. Programs parse them, so a password such as "secret" must not alter them. */
const FIXED_FIELDS = new Set(
  "id kind tool scopes default_scope bound loses enforcement source terminal created_at expires_at".split(" "),
);

/** A partial match is never masked, or an agent could spell the secret out by printing guesses. */
const ruleFor = (value: string): SecretRule => literalRule("secret", value, 2, Number.POSITIVE_INFINITY);

/** The value itself; inside a JSON string, a URL or single quotes; and in base64 with and without a newline. */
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

/** What humans have typed at password prompts. Each is masked from then on, however short or plain it is. */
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

  /** Blanks the secrets in data that is otherwise shown unredacted. Lengths stay, since spans point into the text. */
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
