import { ellipsize } from "../../common/text/format.js";
import { compileRe2 } from "../../common/text/re2.js";
import { shown } from "../../shell/word.js";
import { wordGlob } from "../../shell/word-glob.js";
import { flagTest } from "../analyze/argument-matchers.js";
import type { RequestStep } from "../analyze/step.js";
import { memoize } from "../memoize.js";
import { listOf, type RuleDefinition } from "../rules/rule-schema.js";
import { YES } from "../truth.js";
import type { Match } from "../verdict.js";
import { wordGlobsOf } from "./conditions.js";

/** More than fits in the one line of a summary. */
const MAX_CHARS = 200;

const patternsOf = memoize((rule: RuleDefinition) => listOf(rule.input).map(compileRe2));

/** The rest of the line, starting where the rule's `input` matches. */
function excerptOf(rule: RuleDefinition, texts: readonly string[]): string | undefined {
  for (const text of texts) {
    for (const pattern of patternsOf(rule)) {
      const matcher = pattern.matcher(text);
      if (!matcher.find()) continue;
      const rest = text.slice(matcher.start(), matcher.start() + MAX_CHARS).replace(/^[\s;]+/, "");
      return shown(rest.split("\n", 1)[0] ?? "");
    }
  }
  return undefined;
}

const MAX_KEYWORDS = 8;

const testsOf = memoize((rule: RuleDefinition) => ({
  named: wordGlob(wordGlobsOf(rule).filter((glob) => !/^\*+$/.test(glob))),
  flags: flagTest([rule.flags ?? [], rule.all_flags ?? []].flat(2)),
}));

/** The arguments that the rule names: its subcommand, flags and operands. */
function keywordsOf(rule: RuleDefinition, args: RequestStep["args"]): string[] {
  const { named, flags } = testsOf(rule);
  const flagged = args.options.filter((option) => flags({ ...args, options: [option] }, false) === YES);
  const indexes = new Set(flagged.map(({ index }) => index));
  const texts = args.words.filter(({ text }, at) => indexes.has(at) || named.test(text)).map(({ text }) => text);
  return [...new Set(texts)].slice(0, MAX_KEYWORDS).map((text) => shown(ellipsize(text, MAX_CHARS)));
}

export function matchedText(rule: RuleDefinition, { words, args, inputs }: RequestStep): NonNullable<Match["matched"]> {
  const command = words.slice(0, MAX_CHARS).map(({ text }) => text);
  return {
    command: shown(ellipsize(command.join(" "), MAX_CHARS)),
    keywords: keywordsOf(rule, args),
    input: rule.input ? excerptOf(rule, [...inputs, ...command.slice(1), command.slice(1).join(" ")]) : undefined,
  };
}
