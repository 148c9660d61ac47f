import type { RE2JS } from "re2js";
import { advice, type Message, NAME } from "../../common/advice.js";
import { GateError, messageOf } from "../../common/errors.js";
import { printable } from "../../common/text/printable.js";
import { compileRe2, isRe2LoadFailure } from "../../common/text/re2.js";
import type { WaitPatterns } from "../terminal-types.js";

// Matching costs the size of the program for each character of output, on the thread that serves every terminal.
const MAX_PATTERNS = 32;
const MAX_SOURCE_CHARS = 1000;
const MAX_PROGRAM_SIZE = 2500;

const invalid = (why: string, next: Message): GateError =>
  new GateError("invalid", { what: advice`${NAME.waitFor} cannot be used.`, why, next });

function compile(source: string): RE2JS {
  const quoted = `"${printable(source.slice(0, 60))}"`;
  if (source === "") throw invalid("An empty pattern would match at once.", "Give the text to wait for.");
  if (source.length > MAX_SOURCE_CHARS) {
    throw invalid(`${quoted}… is longer than ${MAX_SOURCE_CHARS} characters.`, "Wait for a short part of the text.");
  }
  try {
    return compileRe2(source);
  } catch (error) {
    if (isRe2LoadFailure(error)) throw error;
    throw invalid(
      `${quoted} is not a regular expression: ${printable(messageOf(error))}.`,
      "Put a backslash before each of ()[]{}.*+?^$|\\ that is meant literally. The syntax is RE2, with no lookaround or backreferences.",
    );
  }
}

/** Compiles for matching in linear time. `^` and `$` match at each line. */
export function compilePatterns(sources: readonly string[]): WaitPatterns {
  if (sources.length > MAX_PATTERNS) {
    throw invalid(`It has ${sources.length} patterns.`, `Give at most ${MAX_PATTERNS}.`);
  }
  const expressions = sources.map(compile);
  if (expressions.reduce((size, expression) => size + expression.programSize(), 0) > MAX_PROGRAM_SIZE) {
    throw invalid("Its patterns are too large to match quickly.", "Use + or * in place of long counted repeats.");
  }
  const find: WaitPatterns["find"] = (text) => {
    const found = expressions.flatMap((expression, index) => {
      const matcher = expression.test(text) ? expression.matcher(text) : undefined;
      return matcher?.find() ? [{ index, start: matcher.start(), text: matcher.group() ?? "" }] : [];
    });
    return found.sort((one, other) => one.start - other.start)[0];
  };
  return { sources, find };
}
