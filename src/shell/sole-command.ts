import type { Word } from "unbash";
import { syntaxOf } from "./syntax.js";

const isLiteral = ({ parts, text }: Word): boolean =>
  (parts ?? [{ type: "Literal", text }]).every(
    (part) =>
      part.type === "SingleQuoted" ||
      (part.type === "Literal" && !/[*?[~]/.test(part.text.replace(/\\./gs, ""))) ||
      (part.type === "DoubleQuoted" && "parts" in part && part.parts.every(({ type }) => type === "Literal")),
  );

/** The arguments of `text` if it is one simple command that needs no shell: no expansion, redirect or variable. */
export function soleCommandOf(text: string): string[] | undefined {
  const { script, fault } = syntaxOf(text);
  const [statement, ...others] = script.commands;
  if (fault || others.length > 0 || statement?.command.type !== "Command" || statement.background) return undefined;
  const { name, prefix, suffix } = statement.command;
  const words = [name, ...suffix].flatMap((item) => (item?.type === "Word" && isLiteral(item) ? [item.value] : []));
  return prefix.length === 0 && words.length === suffix.length + 1 ? words : undefined;
}
