import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { PACKAGE_ROOT } from "../../src/common/package-info.js";
import { checkFile } from "../../src/policy/load/check-policy.js";
import { keysAt } from "../../src/policy/load/schema-diagnostics.js";
import { decisionOf, machine, USER } from "../support/policy-machine.js";

const page = (name) => readFileSync(join(PACKAGE_ROOT, "docs", name), "utf8");

const recipes = page("recipes.md")
  .split(/^## /m)
  .flatMap((section) =>
    [...section.matchAll(/```toml\n(.*?)```/gs)].map(([, text]) => ({
      title: section.split("\n", 1)[0],
      text,
      verdicts: [...section.matchAll(/^\| `(.*)` +\| (\w+) +\|$/gm)].map(([, command, decision]) => [
        command,
        decision,
      ]),
    })),
  );

test("every verdict that the recipes show is tested", () => {
  const shown = page("recipes.md").match(/\| (allow|ask|deny) *\|/g);
  expect(recipes.flatMap(({ verdicts }) => verdicts)).toHaveLength(shown.length);
});

describe.each(recipes)("the recipe $title", ({ text, verdicts }) => {
  test("loads without warnings and has an effect", () => {
    const policy = machine({ [USER]: text }).load();
    expect(policy.warnings).toEqual([]);
    expect(policy.hash).not.toBe(machine().load().hash);
  });

  test.each(verdicts)("gives %s the verdict %s", (command, decision) => {
    expect(decisionOf(machine({ [USER]: text, "work/src/a.ts": "" }), command)).toBe(decision);
  });
});

const EXAMPLES = join(PACKAGE_ROOT, "policies/examples");

test.each(readdirSync(EXAMPLES))("the example %s passes the check", (name) => {
  expect(checkFile(join(EXAMPLES, name), machine().inputs).warnings).toEqual([]);
});

test("the reference has a row for each setting, with its default at medium", () => {
  const table = page("policy.md")
    .split(/^#+ /m)
    .find((section) => section.startsWith("Settings"));
  const rows = new Map([...table.matchAll(/^\| `([\w.]+)` +\| `?(\w*)/gm)].map(([, key, value]) => [key, value]));
  const keys = Object.entries(keysAt([])).flatMap(([name, { type }]) =>
    type === "object" ? Object.keys(keysAt([name])).map((key) => `${name}.${key}`) : name,
  );
  expect(["$schema", ...rows.keys()].sort()).toEqual(keys.sort());
  for (const [name, values] of Object.entries(machine().load().settings)) {
    for (const [key, value] of Object.entries(values)) {
      if (typeof value !== "object") expect(rows.get(`${name}.${key}`)).toBe(String(value));
    }
  }
});
