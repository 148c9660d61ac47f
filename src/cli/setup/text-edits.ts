// Each sets one value in a file's text, and leaves the rest as its author wrote it.
import { applyEdits, modify, parseTree } from "jsonc-parser";
import { stringify } from "smol-toml";
import { tomlEntries, tomlRoot } from "../../policy/load/document.js";

type Path = readonly string[];

export type Edit = (text: string, path: Path, value: unknown) => string;

const lineEndOf = (text: string): string => (text.includes("\r\n") ? "\r\n" : "\n");
const withFinalNewline = (text: string): string => (text === "" || text.endsWith("\n") ? text : text + lineEndOf(text));

export const editJson: Edit = (text, path, value) => {
  const eol = lineEndOf(text);
  if (!parseTree(text)) return editJson(`${withFinalNewline(text)}{}${eol}`, path, value);
  const indent = text.match(/^[ \t]+(?=")/m)?.[0] ?? "  ";
  const formattingOptions = { eol, insertSpaces: !indent.startsWith("\t"), tabSize: indent.length };
  // At the end, a new key would come between the last one and the comment on its line.
  const edits = modify(text, [...path], value, { formattingOptions, getInsertionIndex: () => 0 });
  return applyEdits(text, edits);
};

function inline(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(inline).join(", ")}]`;
  if (typeof value === "string") return stringify({ value }).slice("value = ".length).trimEnd();
  return `{ ${pairsOf(value).join(", ")} }`;
}

const pairsOf = (table: unknown): string[] =>
  Object.entries(Object(table)).map(([key, value]) => `${key} = ${inline(value)}`);

export const editToml: Edit = (text, path, value) => {
  const eol = lineEndOf(text);
  const splice = (from: number, to: number, added: string): string => text.slice(0, from) + added + text.slice(to);
  const root = tomlRoot(text);
  const around = [...tomlEntries(root)].filter((entry) => entry.path.every((key, at) => key === path[at]));
  const { node, path: reached } = around.sort((a, b) => b.path.length - a.path.length)[0] ?? root;
  const [start, end] = node.range;
  if (reached.length === path.length) return splice(start, end, inline(value));

  const pair = `${path.slice(reached.length).join(".")} = ${inline(value)}`;
  if (node.type === "TOMLInlineTable") return splice(start + 1, start + 1, ` ${pair}${node.body.length ? "," : " "}`);
  if (typeof value === "object" && !Array.isArray(value)) {
    return `${text && withFinalNewline(text) + eol}${[`[${path.join(".")}]`, ...pairsOf(value)].join(eol)}${eol}`;
  }
  if (node.type !== "TOMLTable") return splice(start, start, pair + eol);
  const lineEnd = end + text.slice(end).search(/\r?\n|$/);
  return splice(lineEnd, lineEnd, eol + pair);
};
