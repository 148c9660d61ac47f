import { stringify } from "smol-toml";
import type { AST } from "toml-eslint-parser";
import { tomlEntries, tomlRoot } from "../../../policy/load/document.js";
import { addMember, type BracketedList, lineEndOf, removeMember, removeRange, splice } from "./bracketed-list.js";
import { type Path, startsWith, type TextEditor } from "./text-editor.js";

const LINE_WIDTH = 120;

const keyText = (path: Path): string => path.map((key) => (/^[\w-]+$/.test(key) ? key : inline(key))).join(".");

function inline(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(inline).join(", ")}]`;
  if (typeof value !== "object") return stringify({ value }).slice("value = ".length).trimEnd();
  const pairs = Object.entries(Object(value)).map(([key, member]) => `${keyText([key])} = ${inline(member)}`);
  return `{ ${pairs.join(", ")} }`;
}

const listOf = (node: AST.TOMLArray | AST.TOMLInlineTable): BracketedList => ({
  range: node.range,
  members: (node.type === "TOMLArray" ? node.elements : node.body).map(({ range }) => range),
});

const entriesOf = (text: string) => [...tomlEntries(tomlRoot(text))];

function arrayAt(text: string, path: Path): AST.TOMLArray | undefined {
  const node = entriesOf(text).find((one) => one.path.length === path.length && startsWith(one.path, path))?.node;
  return node?.type === "TOMLArray" ? node : undefined;
}

function appendLines(text: string, lines: readonly string[], gap: readonly string[] = []): string {
  const eol = lineEndOf(text);
  const lead = text === "" ? [] : [text.replace(/\r?\n$/, ""), ...gap];
  return [...lead, ...lines, ""].join(eol);
}

export const tomlEditor: TextEditor = {
  set(text, path, value) {
    const entries = entriesOf(text);
    const around = entries.filter((entry) => startsWith(path, entry.path));
    const { node, path: reached } = around.sort((a, b) => b.path.length - a.path.length)[0] ?? tomlRoot(text);
    if (reached.length === path.length) return splice(text, node.range, inline(value));
    const pairFrom = (depth: number): string => `${keyText(path.slice(depth))} = ${inline(value)}`;
    const pair = pairFrom(reached.length);
    if (node.type === "TOMLInlineTable") return addMember(text, listOf(node), { render: () => pair });

    const parent = path.slice(0, -1);
    const pairs = ("body" in node ? [...node.body] : []).filter((child) => child.type === "TOMLKeyValue");
    const isDotted = entries.some(
      (entry) => startsWith(entry.path, parent) && pairs.some(({ value }) => value === entry.node),
    );
    const hasHeaderBelow = entries.some(
      (entry) => entry.node.type === "TOMLTable" && startsWith(entry.path, path.slice(0, reached.length + 1)),
    );
    // What belongs to one server stays under its header.
    const staysInTable = reached.length === parent.length || isDotted || (reached.length > 1 && !hasHeaderBelow);
    if (!staysInTable) return appendLines(text, [`[${keyText(parent)}]`, pairFrom(parent.length)], [""]);
    const end = (pairs.at(-1) ?? (node.type === "TOMLTable" ? node : undefined))?.range[1];
    if (end === undefined) return pair + lineEndOf(text) + text;
    const lineEnd = end + text.slice(end).search(/\r?\n|$/);
    return splice(text, [lineEnd, lineEnd], lineEndOf(text) + pair);
  },
  remove(text, path) {
    const { node } = entriesOf(text).findLast((entry) => isKeyed(entry.node) && startsWith(entry.path, path)) ?? {};
    return node ? tomlEditor.remove(withoutNode(text, node), path) : text;
  },
  addItem(text, path, item) {
    const list = arrayAt(text, path);
    if (!list) return text;
    const added = inline(item);
    const last = list.elements.at(-1);
    // A long list of names is filled like a paragraph.
    if (last && list.loc.start.line !== last.loc.end.line && last.loc.end.column + added.length + 3 <= LINE_WIDTH)
      return splice(text, [last.range[1], last.range[1]], `, ${added}`);
    return addMember(text, listOf(list), { render: () => added, step: "  " });
  },
  removeItem(text, path, index) {
    const list = arrayAt(text, path);
    return list ? removeMember(text, listOf(list), index) : text;
  },
};

const isKeyed = (node: AST.TOMLNode): boolean => node.type === "TOMLTable" || node.parent?.type === "TOMLKeyValue";

/** A table must be empty by now. The blank line above its header goes with it. */
function withoutNode(text: string, node: AST.TOMLNode): string {
  if (node.parent?.type !== "TOMLKeyValue") {
    const blank = text.slice(0, node.range[0]).match(/(?<=\n)\r?\n$/)?.[0].length ?? 0;
    return splice(removeRange(text, node.range), [node.range[0] - blank, node.range[0]]);
  }
  const pair = node.parent;
  const table = pair.parent;
  return table.type === "TOMLInlineTable"
    ? removeMember(text, listOf(table), table.body.indexOf(pair))
    : removeRange(text, pair.range);
}
