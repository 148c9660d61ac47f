import { parseEnv } from "node:util";
import { tryOrUndefined } from "../../common/errors.js";
import { isTooPlain } from "../known-values.js";
import { canBeSecret, isIdentifierName, isSecretName, isStockPhrase, looksRandom } from "./secret-likeness.js";

export interface FileSecret {
  readonly value: string;
  /** Set if the value is too plain to mask everywhere. It is then masked only after this text. */
  readonly lead?: string;
}

interface Setting {
  readonly name: string;
  readonly value: string;
  /** What precedes the value in the file, from the name on. */
  readonly lead?: string;
}

const MAX_SECRETS = 200;
const MAX_VALUE_CHARS = 16 * 1024;
/** A shorter line of a value, such as `}`, is common in other text. */
const MIN_LINE_CHARS = 16;

/**
 * `name = value` as dotenv, shell, INI, TOML, HCL, YAML and JSON write it. A parser gives only the settings in force,
 * unescaped. But `cat` also shows those that are overridden or commented out, as they were typed.
 */
const ASSIGNMENT =
  /(?<![\w.-])([A-Za-z_][\w.-]{0,80})["']?[ \t]{0,40}[=:](?!\/\/)[ \t]{0,40}(?:"((?:[^"\\\n]|\\.){0,4096})"|'([^'\n]{0,4096})'|(?=([^\n]{0,4096})))/g;
/** A comment, or the next setting on the same line. In a connection string or a query, any separator. */
const VALUE_END = /\s#|\s\/\/|[,;]\s?$|, ?"|[; ] ?[A-Za-z_]\w{0,40}=(?!=|$)/;
const INNER_VALUE_END = /[;&"'\s]/;
/** A YAML block scalar, and a here-document or a triple-quoted string. */
const BLOCK_START = /^[ \t]{0,40}([\w.-]{1,80})(?:: {1,8}[|>][+-]?\n| {0,40}= {0,8}(?:<<-?\w{1,20}\n|"""|'''))/gm;
const INDENTED_LINES = /^( {1,40})\S.*(?:\n\1.*)*/;
const UP_TO_BLOCK_END = /^.*?(?=\n {0,40}[A-Z]{2,20}(?:\n|$)|"""|''')/s;
const MAX_BLOCKS = 50;
const URL_PASSWORD = /:\/\/[^\s/:@]{0,128}:([^\s/]{1,512})@/g;
const TOKEN = /[\w+/-]{20,}={0,2}/g;
/** Reading blocks the daemon. */
const MAX_SETTINGS = 2000;

function* writtenSettings(text: string): Generator<Setting> {
  for (const { 0: whole, 1: name = "", 2: double, 3: single, 4: rest, index } of text.matchAll(ASSIGNMENT)) {
    const quoted = double ?? single;
    if (quoted !== undefined) {
      yield { name, value: quoted, lead: whole.slice(0, -quoted.length - 1) };
      yield { name, value: tryOrUndefined(() => JSON.parse(`"${quoted}"`)) ?? quoted };
      if (/[=:]/.test(quoted)) yield* writtenSettings(quoted);
    } else if (rest && !/^["'`]/.test(rest)) {
      const isInner = /[;&?]/.test(text[index - 1] ?? "");
      const value = rest.split(isInner ? INNER_VALUE_END : VALUE_END, 1)[0]?.trim() ?? "";
      const isProse =
        /\s/.test(value) && /#|\/\//.test(text.slice(Math.max(0, index - 200), index).replace(/^.*\n/s, ""));
      if (!isProse) yield { name, value, lead: whole };
    }
  }
}

function settingsIn(text: string): Setting[] {
  const settings: Setting[] = [];
  for (const setting of writtenSettings(text)) if (settings.push(setting) >= MAX_SETTINGS) break;
  const parsed = Object.entries(tryOrUndefined(() => parseEnv(text)) ?? {}).filter(([name]) => /^[\w.-]+$/.test(name));
  const blocks = [...text.matchAll(BLOCK_START)].slice(0, MAX_BLOCKS).flatMap(({ 1: name = "", 0: start, index }) => {
    const rest = text.slice(index + start.length, index + start.length + MAX_VALUE_CHARS);
    const value = (start.includes(":") ? INDENTED_LINES : UP_TO_BLOCK_END).exec(rest)?.[0];
    return value ? { name, value } : [];
  });
  return [...settings, ...blocks, ...parsed.slice(0, MAX_SETTINGS).map(([name, value = ""]) => ({ name, value }))];
}

/** `grep` and `head` show single lines of a value. */
const linesOf = (value: string): string[] =>
  value.includes("\n")
    ? value
        .split("\n")
        .map((line) => line.trim())
        .filter((line) => !line.startsWith("-----") && line.length >= MIN_LINE_CHARS && !/^"\w+":/.test(line))
    : [];

function passwordsInUrls(text: string): string[] {
  const passwords = Array.from(text.matchAll(URL_PASSWORD), ([, password = ""]) => password);
  return passwords.flatMap((password) => [password, tryOrUndefined(() => decodeURIComponent(password)) ?? password]);
}

/** A URL's path has slashes as base64 does, so there each part is judged by itself. */
const randomWordsIn = (line: string): string[] =>
  (line.match(TOKEN) ?? []).flatMap((word) => (line.includes("://") ? word.split("/") : word)).filter(looksRandom);

/** The secret-like values in a `.env` file or one of its equivalents. */
export function secretsInFile(content: string): FileSecret[] {
  const text = content.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n");
  const settings = settingsIn(text).map((setting) => ({ ...setting, value: setting.value.trim() }));
  const named = settings.filter(({ name, value }) => isSecretName(name) && canBeSecret(value));
  // A password that is also the name of the user or the database appears in ordinary output.
  const harmless = new Set(
    settings
      .filter(({ name }) => /user|name|db$|database$/i.test(name) && !isSecretName(name))
      .map(({ value }) => value),
  );
  const isPlain = (value: string): boolean => isTooPlain(value) || isStockPhrase(value) || harmless.has(value);
  const identifiers = settings
    .filter(({ name }) => isIdentifierName(name))
    .map(({ value }) => value)
    .join("\n");
  const values = [
    ...named.map(({ value }) => value),
    ...passwordsInUrls(text).filter(canBeSecret),
    ...text
      .split("\n")
      .flatMap(randomWordsIn)
      .slice(0, MAX_SECRETS)
      .filter((word) => !identifiers.includes(word)),
    ...named.flatMap(({ value }) => linesOf(value)),
  ].filter((value) => !isPlain(value) && value.length <= MAX_VALUE_CHARS);
  const inContext = named
    .filter(({ value }) => isPlain(value))
    .flatMap(({ name, value, lead }) =>
      [...new Set([`${name}=`, lead ?? `${name}=`])].map((one) => ({ value, lead: one })),
    );
  return [...[...new Set(values)].map((value) => ({ value })), ...inContext].slice(0, MAX_SECRETS);
}
