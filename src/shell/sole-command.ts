import type { Command, SyntaxNode, Word } from "unbash";
import { nodesOf, syntaxOf } from "./syntax.js";

const isLiteral = ({ parts, text }: Word): boolean =>
  (parts ?? [{ type: "Literal", text }]).every(
    (part) =>
      part.type === "SingleQuoted" ||
      (part.type === "Literal" && !/[*?[~]/.test(part.text.replace(/\\./gs, ""))) ||
      (part.type === "DoubleQuoted" && "parts" in part && part.parts.every(({ type }) => type === "Literal")),
  );

/** The arguments of `text` if it is one simple command that needs no shell: no expansion, redirect or variable. */
export function soleCommandOf(text: string): string[] | undefined {
  const { script, error } = syntaxOf(text);
  const [statement, ...others] = script.commands;
  if (error || others.length > 0 || statement?.command.type !== "Command" || statement.background) return undefined;
  const { name, prefix, suffix } = statement.command;
  const words = [name, ...suffix].flatMap((item) => (item?.type === "Word" && isLiteral(item) ? [item.value] : []));
  return prefix.length === 0 && words.length === suffix.length + 1 ? words : undefined;
}

const NEVER_READS = new Set(
  "cd pushd popd pwd export unset set umask ulimit clear echo printf true : mkdir".split(" "),
);
const WRITES = /^&?>/;

const startsOthers = (root: SyntaxNode): boolean =>
  nodesOf(root).some(({ type }) => type.endsWith("CommandExpansion") || type === "ProcessSubstitution");

const argvOf = ({ name, args }: Command): string[] =>
  [...(name ? [name] : []), ...args].map((word) => (word.type === "Word" && isLiteral(word) ? word.value : word.text));

const onlyWrites = ({ redirects }: Command): boolean =>
  redirects.every(
    ({ operator, descriptor }) =>
      WRITES.test(operator) && (!descriptor || (descriptor.type === "FileDescriptor" && descriptor.value > 0)),
  );

/** A sourced file is assumed not to read the keyboard, unless the file may be the terminal itself. */
function neverReadsKeyboard(command: Command): boolean {
  const [name, file = ""] = argvOf(command);
  if (name === "source" || name === ".") return !/[$*?[{]|(^|\/)(dev|proc|stdin|tty|\d+)(\/|$)/.test(file);
  return name === undefined || NEVER_READS.has(name);
}

/** The arguments of the one program that can be reading the keyboard while `text` runs. Expansions stay as written. */
export function foregroundCommandOf(text: string): string[] | undefined {
  const { script, error } = syntaxOf(text);
  if (error || script.commands.some(({ background }) => background) || startsOthers(script)) return undefined;
  const parts = script.commands.flatMap(({ command }) => (command.type === "AndOr" ? command.commands : [command]));
  const commands = parts.filter((part) => part.type === "Command");
  const last = commands.at(-1);
  if (!last?.name || commands.length < parts.length || !commands.every(onlyWrites)) return undefined;
  // If the name has a variable, even its last segment is unknown: it may split into several words.
  return /[$*?[{]/.test(last.name.text) || !commands.slice(0, -1).every(neverReadsKeyboard) ? undefined : argvOf(last);
}
