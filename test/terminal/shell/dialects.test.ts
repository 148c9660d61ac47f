import { expect, test } from "vitest";
import { isInteractiveShell } from "../../../src/terminal/shell/dialects.js";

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
