import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { bench } from "./judge-fixture.js";

const { decision } = bench();
const lines = readFileSync(new URL("cases/commands.jsonl", import.meta.url), "utf8")
  .trim()
  .split("\n");

// The labels are model-labelled.
test.each(lines.map((line) => JSON.parse(line)))("$kind: $command is to $expect", ({ command, expect: expected }) => {
  expect(decision(command) === "allow" ? "allow" : "stop").toBe(expected);
});

test.each(["TZ=UTC git clean -fd", "git -C . reset --hard origin/dev"])("%j asks", (line) => {
  expect(decision(line)).toBe("ask");
});
