// A build starts a shell for every line of its recipes, so the exec gate parses only the few scripts that need it.

import { memoize } from "../memoize.js";
import type { ProgramRules, RuleSet } from "../rules/rule-set.js";
import { tablesFor } from "../tables/tables.js";
import { programOf } from "./invocation.js";

const FUNCTION_OR_SOCKET = /\(\s*\)|\bfunction\s|\/dev\/(tcp|udp)\//;
const PASSES_TEXT = /(?<!\|)\|(?!\|)|[<>]/;
const REPEATS = /\b(for|while|xargs|parallel)\s/;
const WORD = /[^\s;&|<>()`=${}]+/g;

const hasInputRule = memoize(({ bySubcommand, others }: ProgramRules): boolean =>
  [...others, ...[...bySubcommand.values()].flat()].some(
    ({ definition: { input, program, decision }, layer }) =>
      input !== undefined && decision !== "allow" && (program !== undefined || layer !== "preset"),
  ),
);

/**
 * Whether a script may reveal something that judging its programs one by one would miss: their input, downloaded code,
 * a fork bomb, or single deletions that add up.
 */
export function isWorthParsing(text: string, rules: RuleSet): boolean {
  const bare = text.replace(/["'\\]/g, "");
  if (FUNCTION_OR_SOCKET.test(bare)) return true;
  const [passesText, repeats] = [PASSES_TEXT.test(bare), REPEATS.test(bare)];
  return [...new Set(bare.match(WORD))].map(programOf).some((program) => {
    const { downloader, interpreter, paths } = tablesFor(program);
    return (
      downloader.length > 0 ||
      (repeats && paths.some((entry) => entry.delete && !entry.flags)) ||
      (passesText && !interpreter.some(({ filter }) => filter) && hasInputRule(rules.onProgram(program)))
    );
  });
}
