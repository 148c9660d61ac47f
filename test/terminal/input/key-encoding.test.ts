import { expect, test } from "vitest";
import { encodeKeys } from "../../../src/terminal/input/key-encoding.js";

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
