// jsonc-parser's own `modify` reformats the lines around an edit, and deletes the comments beside a removed key.
import { findNodeAtLocation, type Node, parseTree } from "jsonc-parser";
import {
  addMember,
  type BracketedList,
  indentAt,
  lineEndOf,
  type Range,
  removeMember,
  splice,
} from "./bracketed-list.js";
import type { Path, TextEditor } from "./text-editor.js";

const rangeOf = ({ offset, length }: Node): Range => [offset, offset + length];
const listOf = (node: Node): BracketedList => ({ range: rangeOf(node), members: node.children?.map(rangeOf) ?? [] });
const stepOf = (text: string): string => text.match(/^[ \t]+(?=")/m)?.[0] ?? "  ";

function nodeAt(text: string, path: Path): Node | undefined {
  const root = parseTree(text, [], { allowTrailingComma: true });
  return root && findNodeAtLocation(root, [...path]);
}

function render(text: string, value: unknown, indent?: string): string {
  if (indent === undefined) return JSON.stringify(value);
  return JSON.stringify(value, null, stepOf(text)).replaceAll("\n", lineEndOf(text) + indent);
}

export const jsonEditor: TextEditor = {
  set(text, path, value, isFirst) {
    const node = nodeAt(text, path);
    if (node) {
      const isOneLine = node.children && !text.slice(...rangeOf(node)).includes("\n");
      return splice(text, rangeOf(node), render(text, value, isOneLine ? undefined : indentAt(text, node.offset)));
    }
    const [parentPath, key] = [path.slice(0, -1), path.at(-1)];
    if (key === undefined) {
      const eol = lineEndOf(text);
      return text + (text === "" || text.endsWith("\n") ? "" : eol) + render(text, value, "") + eol;
    }
    const parent = nodeAt(text, parentPath);
    if (!parent) return jsonEditor.set(text, parentPath, { [key]: value }, isFirst);
    const member = (indent?: string): string => `${JSON.stringify(key)}: ${render(text, value, indent)}`;
    return addMember(text, listOf(parent), { render: member, isFirst, step: stepOf(text) });
  },
  remove(text, path) {
    const property = nodeAt(text, path)?.parent;
    const siblings = property?.parent?.children;
    return property?.parent && siblings
      ? removeMember(text, listOf(property.parent), siblings.indexOf(property))
      : text;
  },
  addItem(text, path, item) {
    const list = nodeAt(text, path);
    const member = { render: (indent?: string) => render(text, item, indent), step: stepOf(text) };
    return list ? addMember(text, listOf(list), member) : text;
  },
  removeItem(text, path, index) {
    const list = nodeAt(text, path);
    return list ? removeMember(text, listOf(list), index) : text;
  },
};
