import { expect, test } from "vitest";
import { compilePatterns } from "../../../src/terminal/wait/patterns.js";

const invalid = (message) => expect.objectContaining({ code: "invalid", message: expect.stringMatching(message) });

test.each([
  [["^b$"], "a\nb\nc", "b"],
  [["late", "e.rly"], "early, late", "early"],
  [["(?i)ready"], "READY", "READY"],
  [["(a+)+$"], `${"a".repeat(50_000)}b`, undefined],
])("%j finds its first match (%#)", (sources, text, match) => {
  expect(compilePatterns(sources).find(text)?.text).toBe(match);
});

test.each([
  [["(open"], /"\(open" is not a regular expression.*backslash/],
  [["a(?=b)"], /lookaround/],
  [[""], /empty/],
  [["a".repeat(1001)], /longer than/],
  [["(abcd){1000}"], /too large/],
  [Array(33).fill("a"), /at most 32/],
])("bad patterns are refused (%#)", (sources, message) => {
  expect(() => compilePatterns(sources)).toThrow(invalid(message));
});
