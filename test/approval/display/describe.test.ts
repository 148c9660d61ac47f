import { expect, test } from "vitest";
import { findingRows } from "../../../src/approval/display/describe.js";

const RUNS = { kind: "widened", enforcement: ["text", "exec", "sandbox"], extras: [], prepared: [] };

const rowsOf = (view) => Object.fromEntries(findingRows({ cwd: "/w", rules: [], loss: [], runs: RUNS, ...view }));

test.each([
  ["term-1", "term-1, on this machine"],
  ["build", "build (term-1), on this machine"],
])("a terminal named %s shows its id once", (terminal_name, text) => {
  expect(rowsOf({ terminal: "term-1", terminal_name }).Terminal).toBe(text);
});

test("extra access that is described by a sentence gets no second full stop", () => {
  const extras = ["write access to /home/a", "Home is writable.", "The search stopped."];
  expect(rowsOf({ runs: { ...RUNS, extras } }).Runs).toContain(
    "It also gets: write access to /home/a; Home is writable; The search stopped. The agent",
  );
});
