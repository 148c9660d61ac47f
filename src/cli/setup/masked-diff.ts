import { isTable } from "../../common/plain-object.js";
import { hunksOf } from "../../common/text/hunks.js";
import { printable } from "../../common/text/printable.js";
import { createRedactor } from "../../redact/redactor.js";
import type { FileUpdate } from "./client-file.js";
import { ConfigDocument } from "./edits/config-document.js";

const MAX_DIFF_MS = 1000;
const MASK = "[masked]";
const SECRET_WORDS = "token|secret|passw|key|auth|credential|cookie";
const SECRET_NAME = new RegExp(SECRET_WORDS, "i");
/** What servers are given, under any name. */
const SECRET_TABLE = /^(env|environment|\w*headers|set)$/;
/** A path, a reference to a variable, or too short to be a secret. */
const HARMLESS = /^(?:[/~][\w./ -]*|\$\w+|\$?\{[\w:-]+\}|.{0,5})$/;
/** These also find secrets in comments, and in the middle of a command or a URL. */
const SECRET_TEXTS = [
  new RegExp(`((?:${SECRET_WORDS})[\\w-]{0,40}(?:=|["']?[ \\t]{0,9}[:=][ \\t]{0,9}["']))(?![$/])[^\\s"'&]{6,}`, "gi"),
  /(:\/\/[^\s/@:"']{0,200}:)[^\s/@"']{1,500}(?=@)/g,
  /(\b(?:Bearer|Basic) )(?!\$)[^\s"']{6,}/g,
];

function secretsIn(value: unknown, isSecret = false): string[] {
  if (typeof value === "string") return isSecret && !HARMLESS.test(value) ? [value] : [];
  const isSecretFlag = (word: unknown): boolean =>
    typeof word === "string" && /^-[\w-]+$/.test(word) && SECRET_NAME.test(word);
  if (Array.isArray(value)) return value.flatMap((one, at) => secretsIn(one, isSecret || isSecretFlag(value[at - 1])));
  return Object.entries(isTable(value) ? value : {}).flatMap(([key, one]) =>
    secretsIn(one, isSecret || SECRET_TABLE.test(key) || (typeof one === "string" && isSecretKey(key))),
  );
}

/** Tools have such names too, with a verdict for a value. */
const isSecretKey = (key: string): boolean => SECRET_NAME.test(key) && !key.startsWith("ptygate_");

function masked(file: string, saved = ""): string {
  const secrets = secretsIn(new ConfigDocument(file, saved).value).sort((a, b) => b.length - a.length);
  let text = saved.replace(/^\uFEFF/, "").replaceAll("\r\n", "\n");
  for (const secret of secrets) text = text.replaceAll(secret, MASK).replaceAll(JSON.stringify(secret), `"${MASK}"`);
  for (const pattern of SECRET_TEXTS) text = text.replace(pattern, `$1${MASK}`);
  return createRedactor([]).maskPart(text, { before: "", more: false });
}

/** A unified diff that is safe to show. The files hold other servers' secrets, and the output may be shared. */
export function maskedDiff({ file, before, after }: FileUpdate): string {
  const nameOf = (text: string | undefined): string => (text === undefined ? "/dev/null" : file);
  const hunks = hunksOf(masked(file, before), masked(file, after), MAX_DIFF_MS);
  const lines = [`--- ${nameOf(before)}`, `+++ ${nameOf(after)}`, ...hunks];
  return lines.map((line) => line.split("\t").map(printable).join("\t")).join("\n");
}
