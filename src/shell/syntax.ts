import { forEachChild, type ParsedScript, type SyntaxNode } from "unbash";
import { tryOrUndefined } from "../common/errors.js";
import { boundedParse } from "./bounded-parse.js";

const NEEDS_MORE = /^expected (command (after|in)|compound command|'(do|done|then|fi|esac|\}|\)|\]\])')/;
const ONLY_COMMENTS = /^\s*(#[^\n]*\s*)?$/;

/** unbash reports neither an unterminated heredoc nor a trailing backslash. */
function hasOpenEnd(script: ParsedScript, text: string): boolean {
  const continued = text.endsWith("\\") || text.endsWith("\\\n");
  if (!continued && !text.includes("<<")) return false;
  let backslash = continued ? text.lastIndexOf("\\") : -1;
  let run = 0;
  while (text[backslash - run] === "\\") run++;
  if (run % 2 === 0) backslash = -1;

  let inWord = false;
  const open: SyntaxNode[] = [script];
  for (let node = open.pop(); node; node = open.pop()) {
    if (node.type === "HereDoc" && node.delimiter && !node.closing) return true;
    if (node.type === "Word") inWord ||= node.pos <= backslash && backslash < node.end;
    else if (node.type !== "HereDoc") forEachChild(node, (child) => open.push(child));
  }
  return backslash >= 0 && (inWord || !text.slice(text.lastIndexOf("\n", backslash) + 1).includes("#"));
}

export interface Syntax {
  readonly script: ParsedScript;
  /** `incomplete`: bash would wait for more. Errors inside substitutions are reported on their own scripts. */
  readonly error?: "incomplete" | "invalid";
}

/** Throws for text that is nested too deeply or takes too long to parse. */
export function syntaxOf(text: string, timeoutMs?: number): Syntax {
  const script = boundedParse(text, timeoutMs);
  const errors = script.errors ?? [];
  if (errors.length === 0) return hasOpenEnd(script, text) ? { script, error: "incomplete" } : { script };
  const cut = errors.reduce(
    (least, { message, pos }) => (message.startsWith("unterm") ? Math.min(least, pos) : least),
    Infinity,
  );
  const stopsShort = ({ message, pos }: { message: string; pos: number }): boolean =>
    pos >= cut || (NEEDS_MORE.test(message) && ONLY_COMMENTS.test(text.slice(text[pos] === "{" ? pos + 1 : pos)));
  const waits = errors.every(stopsShort) && !lacksLoopName(script) && !isBrokenFrom(text, cut);
  return { script, error: waits ? "incomplete" : "invalid" };
}

function lacksLoopName(script: ParsedScript): boolean {
  const last = script.commands.at(-1)?.command;
  return (last?.type === "For" || last?.type === "Select") && !last.name.text;
}

/** bash parses an open `$(` as it reads it, and gives up at the first wrong token. */
const isBrokenFrom = (text: string, start: number): boolean =>
  text.startsWith("$(", start) &&
  text[start + 2] !== "(" &&
  /^unexpected token '[^)]/.test(boundedParse(text.slice(start + 2)).errors?.[0]?.message ?? "");

/** Whether the text only has a trailing backslash, or is one line with an empty heredoc. As a script, it runs as parsed. */
export const endsOpenOnly = ({ script }: Syntax, text: string): boolean =>
  !script.errors?.length && !(text.includes("<<") && text.trimEnd().includes("\n"));

const NO_EXPANSION = /'[^']*'|\\.|\$\{?!|\[!|("(?:[^"\\]|\\.)*")/gs;

/** Whether a shell with history expansion on would put earlier commands into `text`. */
export const usesHistoryExpansion = (text: string): boolean =>
  /^\^|![^\s=("]/m.test(text.replace(NO_EXPANSION, (_, quoted) => quoted ?? "_"));

/** `root` and all its descendants, including those inside substitutions. */
export function nodesOf(root: SyntaxNode): SyntaxNode[] {
  const nodes = [root];
  for (const node of nodes) forEachChild(node, (child) => nodes.push(child));
  return nodes;
}

/** Whether bash would answer `text` and Enter with a continuation prompt. False if it is too deep or slow to parse. */
export const isIncomplete = (text: string): boolean => tryOrUndefined(() => syntaxOf(text))?.error === "incomplete";
