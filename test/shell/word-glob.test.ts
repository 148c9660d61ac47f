import { expect, test } from "vitest";
import { wordGlob } from "../../src/shell/word-glob.js";

test.each([
  ["*prod*", "a/prod\nb", true],
  ["a*a", "a", false],
  ["a?c", "abc", true],
  ["[!a-c]x", "dx", true],
  ["{get,list}-*", "list-all", true],
  ["\\*", "*", true],
  ["\\*", "a", false],
  ["a.b", "axb", false],
  ["[", "[", true],
  ["*a*a*a*a*a*a*b", "a".repeat(100_000), false],
])("%s", (glob, word, matches) => expect(wordGlob([glob]).test(word)).toBe(matches));
