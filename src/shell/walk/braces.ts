import type { Budget } from "../budget.js";
import { SOME } from "../word.js";

function sequence(body: string, budget: Budget): string[] | undefined {
  const [, from = "", to = "", by = "1"] = /^(-?\d+|[a-z])\.\.(-?\d+|[a-z])(?:\.\.-?(\d+))?$/i.exec(body) ?? [];
  const numeric = /\d/.test(from);
  if (!from || numeric !== /\d/.test(to)) return undefined;
  const [first, last] = numeric ? [Number(from), Number(to)] : [from.charCodeAt(0), to.charCodeAt(0)];
  const step = (Number(by) || 1) * (last < first ? -1 : 1);
  const length = Math.floor((last - first) / step) + 1;
  if (numeric) budget.allowFor(length);
  // Two summaries, since a program may treat its first or last argument differently from the rest.
  if (numeric && budget.exceeds("numbers", length, 32 * length)) return [SOME, SOME];
  const width = /^0\d/.test(from) || /^0\d/.test(to) ? Math.max(from.length, to.length) : 0;
  return Array.from({ length }, (_, at) =>
    numeric ? String(first + at * step).padStart(width, "0") : `\\${String.fromCharCode(first + at * step)}`,
  );
}

/** The alternatives of one brace expansion, each still as shell text. `text` includes the braces. */
export function braceChoices(text: string, budget: Budget): string[] | undefined {
  const body = text.slice(1, -1);
  const choices: string[] = [];
  let [start, depth, quote] = [0, 0, ""];
  for (let at = 0; at < body.length; at++) {
    const character = body.charAt(at);
    if (character === "\\" && quote !== "'") at++;
    else if (quote) quote = character === quote ? "" : quote;
    else if ("'\"`".includes(character)) quote = character;
    else if ("{(".includes(character)) depth++;
    else if ("})".includes(character)) depth--;
    else if (character === "," && depth === 0) {
      choices.push(body.slice(start, at));
      start = at + 1;
    }
  }
  return choices.length > 0 ? [...choices, body.slice(start)] : sequence(body, budget);
}
