// Bounds the parser's time: it rescans the rest of the text for each unclosed substitution, up to 256 times.
import { runInNewContext } from "node:vm";
import { type ParsedScript, parse } from "unbash";
import { OverBudget } from "./budget.js";
import { LIMITS, tooDeep } from "./limits.js";

const SHORT_LENGTH = 512;
const LONG_LENGTH = 16_384;
const PROBED_DEPTH = 128;

export class ParseTimeout extends OverBudget {}

export function checkNesting(script: ParsedScript): ParsedScript {
  if (script.errors?.some(({ message }) => message.startsWith("maximum"))) throw tooDeep();
  return script;
}

/** Counting brackets ignores quotes, so the parser confirms that the text up to there is really inside a substitution. */
function seemsTooDeep(text: string, timeout: number): boolean {
  let depth = 0;
  for (const { 0: token, index } of text.matchAll(/[$<>]\(|\)/g)) {
    depth = token === ")" ? Math.max(0, depth - 1) : depth + 1;
    if (depth < PROBED_DEPTH) continue;
    const { errors = [] } = timedParse(text.slice(0, index), timeout);
    return errors.some(({ message }) => /^unterm.*substitution/.test(message));
  }
  return false;
}

/** Quoted brackets can hide any depth from the count. Only a `vm` timeout can stop a synchronous call. */
function timedParse(text: string, timeout: number): ParsedScript {
  if (text.length < LONG_LENGTH || !/[$<>]\(/.test(text)) return parse(text);
  try {
    return runInNewContext("parse(text)", { parse, text }, { timeout });
  } catch (error) {
    throw (error as NodeJS.ErrnoException).code === "ERR_SCRIPT_EXECUTION_TIMEOUT" ? new ParseTimeout() : error;
  }
}

export function boundedParse(text: string, timeoutMs = LIMITS.parseTimeoutMs): ParsedScript {
  if (text.length > SHORT_LENGTH && seemsTooDeep(text, timeoutMs)) throw tooDeep();
  return checkNesting(timedParse(text, timeoutMs));
}
