import { expect, test } from "vitest";
import { encodeKeys } from "../../../src/terminal/input/key-encoding.js";
import { isInteractiveShell } from "../../../src/terminal/shell/dialects.js";
import { compilePatterns } from "../../../src/terminal/wait/patterns.js";

const invalid = (message) => expect.objectContaining({ code: "invalid", message: expect.stringMatching(message) });

test.each([
  [["ctrl+c", "C-c", "Ctrl-C", "^C", "control+c"], "\x03"],
  [["enter", "Enter", "RETURN", "ctrl+m"], "\r"],
  [["esc", "Escape", "ctrl+["], "\x1b"],
  [["ctrl+space", "C-@"], "\0"],
  [["backspace", "BSpace"], "\x7f"],
  [["shift+tab", "BTab"], "\x1b[Z"],
  [["alt+b", "M-b"], "\x1bb"],
  [["ctrl+alt+x"], "\x1b\x18"],
  [["shift+a", "A"], "A"],
  [["-"], "-"],
  [["^"], "^"],
  [["up", "ArrowUp"], "\x1b[A", "\x1bOA"],
  [["home"], "\x1b[H", "\x1bOH"],
  [["ctrl+left"], "\x1b[1;5D"],
  [["f1"], "\x1bOP"],
  [["F12"], "\x1b[24~"],
  [["shift+f5"], "\x1b[15;2~"],
  [["page_down", "PageDown", "NPage"], "\x1b[6~"],
])("%j send %j", (names, normal, application = normal) => {
  expect(encodeKeys(names, false)).toBe(normal.repeat(names.length));
  expect(encodeKeys(names, true)).toBe(application.repeat(names.length));
});

test.each(["", "hello", "ctrl+", "ctrl+1", "f13", "constructor", "\n", "ctrl+ctrl+c"])("%j is no key", (name) => {
  expect(() => encodeKeys(["enter", name], false)).toThrow(invalid(/not the name of a key/));
});

test.each([
  [["^b$"], "a\nb\nc", "b"],
  [["late", "e.rly"], "early, late", "early"],
  [["(?i)ready"], "READY", "READY"],
  [["(a+)+$"], `${"a".repeat(50_000)}b`, undefined],
])("%j finds its first match (%#)", (sources, text, match) => {
  expect(compilePatterns(sources).firstMatch(text)).toBe(match);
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

test.each([
  ["bash", true],
  ["-zsh", true],
  ["/bin/bash --rcfile x -i", true],
  ["bash -o vi", true],
  ["sh -s a", true],
  ["fish -l", true],
  ["bash -lc make", false],
  ["sh build.sh", false],
  ["python3", false],
])("%s reads commands from the keyboard: %s", (line, expected) => {
  expect(isInteractiveShell(line.split(" "))).toBe(expected);
});
