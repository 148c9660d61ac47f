import type { CompoundList, For, Select } from "unbash";
import { Expansion } from "./expansion.js";
import type { ShellReader } from "./reader.js";
import { differs, itemsOf, merged, type State, withVariable } from "./state.js";
import { isUnknown, NAME, SOME, UNKNOWN, unknownFrom, type Word } from "./word.js";
import { either, type Outcome, type Scope } from "./world.js";

// A loop is read once for each value until, with the loops around it, that makes this many rounds.
const MAX_ROUNDS = 48;
const MAX_MATCHES_READ = 4;

/** Reads a loop that runs any number of times: once, and again with whatever that changed no longer known. */
export function readRepeated(lists: readonly CompoundList[], shell: ShellReader, before: State, scope: Scope): Outcome {
  let [state, output] = [before, ""];
  for (let round = 0; round < 3; round++) {
    const start = state;
    let current = start;
    for (const list of lists) {
      const outcome = shell.list(list.commands, current, scope);
      current = merged(outcome.ok, outcome.failed) ?? current;
      state = merged(state, current);
      if (round === 0) output += outcome.output;
    }
    if (!differs(start, state)) break;
    if (round === 1 && state.cwds.length > start.cwds.length) state = { ...state, cwds: [...start.cwds, UNKNOWN] };
  }
  return either(state, output);
}

/** A glob stands as its pattern, which holds whatever is on the disk by then, and as its first few matches. */
function valuesOf(words: readonly Word[], rounds: number): string[] {
  const seen = new Map<string, number>();
  const values = words.flatMap(({ text, pattern }) => {
    if (pattern === undefined) return [text];
    const count = seen.get(pattern) ?? 0;
    seen.set(pattern, count + 1);
    return [...(count === 0 ? [pattern] : []), ...(count < MAX_MATCHES_READ && rounds === 1 ? [text] : [])];
  });
  if (values.length * rounds <= MAX_ROUNDS || values.length === 1) return values;
  if (values.every((value) => /^[\w\uFDD2][\w\uFDD2.-]*$/.test(value))) return [NAME];
  const inThisFolder = values.every((value) => !isUnknown(value) && !/^[-/~]|(^|\/)\.[^/]/.test(value));
  return [inThisFolder ? SOME : unknownFrom(values.join(""))];
}

export function readFor(node: For | Select, shell: ShellReader, before: State, scope: Scope): Outcome {
  const expansion = new Expansion(shell, before, scope);
  const words =
    node.wordlist?.flatMap((word) => expansion.words(word)) ?? itemsOf(before, "@").map((text) => ({ text }));
  const values = valuesOf(words, scope.rounds);
  if (values.length < words.length) shell.world.mention(words, before, scope);
  const inner = { ...scope, rounds: scope.rounds * Math.max(1, values.length) };
  let [state, output] = [expansion.state, ""];
  // A body with nothing to loop over is read all the same: its text is part of the line.
  for (const value of values.length > 0 ? values : [NAME]) {
    shell.world.assign(node.name.value, value, state, scope);
    const start = withVariable(state, node.name.value, [value]);
    const outcome =
      isUnknown(value) || value.includes(SOME) || value === NAME
        ? readRepeated([node.body], shell, start, inner)
        : shell.list(node.body.commands, start, inner);
    // `break` and `continue` may leave any round unfinished.
    state = merged(merged(state, start), merged(outcome.ok, outcome.failed));
    output += outcome.output;
  }
  return either(state, output);
}
