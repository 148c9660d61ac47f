import { linearPattern } from "../../common/re2.js";
import { shortened } from "../../common/wording.js";
import { shown } from "../../shell/word.js";
import { listOf, type RuleDefinition } from "../rule-schema.js";
import type { Match } from "../verdict.js";
import type { Step } from "./step.js";
import { once } from "./truth.js";

/** More than the one line of a summary has room for. */
const MAX_CHARS = 200;

const patternsOf = once((rule: RuleDefinition) => listOf(rule.input).map(linearPattern));

/** The line on from where the rule's `input` matches. */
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

export function matchedText(rule: RuleDefinition, { words, inputs }: Step): NonNullable<Match["matched"]> {
  const command = words.slice(0, MAX_CHARS).map(({ text }) => text);
  return {
    command: shown(shortened(command.join(" "), MAX_CHARS)),
    input: rule.input ? excerptOf(rule, [...inputs, ...command.slice(1), command.slice(1).join(" ")]) : undefined,
  };
}
