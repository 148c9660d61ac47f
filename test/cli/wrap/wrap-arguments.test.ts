import { expect, test } from "vitest";
import { parseWrapArguments } from "../../../src/cli/wrap/wrap-arguments.js";

test.each([
  ["-- claude", {}, "claude"],
  ["claude --help --level low", {}, "claude --help --level low"],
  ["--level high --profile=codex x -- y", { level: "high", profile: "codex" }, "x -- y"],
  ["--policy a --policy b -- --odd -- z", { policy: ["a", "b"] }, "--odd -- z"],
  ["--name claude claude", { name: "claude" }, "claude"],
])("wrap %s", (line, flags, argv) => {
  expect(parseWrapArguments(line.split(" "))).toEqual({ flags, argv: argv.split(" ") });
});

test.each(["--help", "-h claude", "--", "--level high", "--levle high claude", "--level -- claude"])(
  "wrap %s is left to the full parser",
  (line) => expect(parseWrapArguments(line.split(" "))).toBeUndefined(),
);
