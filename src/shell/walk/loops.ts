import type { CompoundList, For, Select } from "unbash";
import type { Budget } from "../budget.js";
import { isUnknown, NAME, SOME, UNKNOWN, unknownFrom, type Word, wordsOf } from "../word.js";
import { Expansion } from "./expansion.js";
import type { Scope } from "./scope.js";
import { either, type Outcome, type WalkContext } from "./shell-environment.js";
import { differs, itemsOf, merged, type State, withVariable } from "./state.js";

/** Walks a loop that runs any number of times: once, then again with whatever changed marked unknown. */
export function walkUntilStable(
  lists: readonly CompoundList[],
  shell: WalkContext,
  before: State,
  scope: Scope,
): Outcome {
  let [state, output] = [before, ""];
  for (let round = 0; !shell.budget.exceeds("loopPasses", round + 1); round++) {
    const start = state;
    let current = start;
    for (const list of lists) {
      const outcome = shell.list(list.commands, current, scope);
      current = merged(outcome.ok, outcome.failed) ?? current;
      state = merged(state, current);
      if (round === 0) output += outcome.output;
    }
    // A `cd` that goes somewhere new in each round has no final directory.
    if (round > 0 && state.cwds.length > start.cwds.length)
      state = { ...state, cwds: [...new Set([...start.cwds, UNKNOWN])] };
    if (!differs(start, state)) break;
  }
  return either(state, output);
}

interface Value {
  readonly text: string;
  /** A glob's match. Its pattern is walked first, and already covers the state that one round passes to the next. */
  readonly isMatch?: boolean;
}

/** A glob yields its matches and its pattern, which covers files created before the loop runs. */
function valuesOf(words: readonly Word[], rounds: number, budget: Budget): Value[] {
  const seen = new Map<string, number>();
  const values = words.flatMap(({ text, pattern }): Value[] => {
    if (pattern === undefined) return [{ text }];
    const count = (seen.get(pattern) ?? 0) + 1;
    seen.set(pattern, count);
    const isLeftOut =
      text === pattern ||
      (rounds === 1 ? budget.exceeds("loopMatches", count, 1) : budget.exceeds("loopRounds", Infinity, 1));
    return [...(count === 1 ? [{ text: pattern }] : []), ...(isLeftOut ? [] : [{ text, isMatch: true }])];
  });
  if (values.length <= 1 || !budget.exceeds("loopRounds", values.length * rounds, values.length)) return values;
  const texts = values.map(({ text }) => text);
  if (texts.every((text) => /^[\w\uFDD2][\w\uFDD2.-]*$/.test(text))) return [{ text: NAME }];
  const inThisDirectory = texts.every((text) => !isUnknown(text) && !/^[-/~]|(^|\/)\.[^/]/.test(text));
  return [{ text: inThisDirectory ? SOME : unknownFrom(texts.join("")) }];
}

export function walkFor(node: For | Select, shell: WalkContext, before: State, scope: Scope): Outcome {
  const expansion = new Expansion(shell, before, scope);
  const words = node.wordlist?.flatMap((word) => expansion.words(word)) ?? wordsOf(itemsOf(before, "@"));
  const values = valuesOf(words, scope.rounds, shell.budget);
  if (values.length < words.length) shell.environment.mention(words, before, scope);
  const inner = { ...scope, rounds: scope.rounds * Math.max(1, values.length) };
  let [state, output] = [expansion.state, ""];
  // The body is walked even if the list is empty, because its text is part of the line.
  for (const { text: value, isMatch } of values.length > 0 ? values : [{ text: NAME }]) {
    shell.environment.assign(node.name.value, value, state, scope);
    const start = withVariable(state, node.name.value, [value]);
    const outcome =
      isUnknown(value) || value.includes(SOME) || value === NAME
        ? walkUntilStable([node.body], shell, start, inner)
        : shell.list(node.body.commands, start, inner);
    // `break` and `continue` may leave any round unfinished.
    if (!isMatch) state = merged(merged(state, start), merged(outcome.ok, outcome.failed));
    output += outcome.output;
  }
  return either(state, output);
}
