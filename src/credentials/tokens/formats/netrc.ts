import { isTokenInUsername } from "../interception.js";
import { scopeOfHost } from "../token.js";
import type { TokenFormat } from "../token-finder.js";

export interface NetrcEntry {
  /** Empty for the `default` entry. */
  machine: string;
  login?: string;
  password?: string;
}

const WORD = /"((?:\\.|[^"\\])*)"|\S+/g;

export function netrcEntries(text: string): NetrcEntry[] {
  const plain = text.replace(/^[ \t]*macdef\b.*(?:\n.+)*/gm, "").replace(/^[ \t]*#.*/gm, "");
  const words = Array.from(plain.matchAll(WORD), ([word, quoted]) => quoted?.replace(/\\(.)/g, "$1") ?? word);
  const entries: NetrcEntry[] = [];
  for (let at = 0; at < words.length; at++) {
    const [word, entry] = [words[at], entries.at(-1)];
    if (word === "default") entries.push({ machine: "" });
    else if (word === "machine") entries.push({ machine: words[++at] ?? "" });
    else if (entry && (word === "login" || word === "password")) entry[word] = words[++at];
    else if (word === "account") at++;
  }
  return entries;
}

const wordOf = (text: string): string => (/[\s"]/.test(text) ? JSON.stringify(text) : text);

export const netrc: TokenFormat = (text, finder) => {
  const lines = netrcEntries(text).map(({ machine, login = "", password = "" }) => {
    const secret = (value: string): string => finder.secret(machine || "default", value, scopeOfHost(machine));
    const fields = isTokenInUsername(password)
      ? { login: secret(login), password }
      : { login, password: secret(password) };
    const words = Object.entries(fields).flatMap(([key, value]) => (value ? [key, wordOf(value)] : []));
    return scopeOfHost(machine) ? `machine ${machine} ${words.join(" ")}\n` : "";
  });
  return lines.join("");
};
