import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "smol-toml";
import { expect, test } from "vitest";
import { approvalSummary } from "../../../src/approval/display/summary.js";
import { PACKAGE_ROOT } from "../../../src/common/package-info.js";

test("every shipped reason fits in a dialog's summary without truncation", () => {
  const files = readdirSync(join(PACKAGE_ROOT, "policies"), { recursive: true }).filter((name) =>
    name.endsWith(".toml"),
  );
  const rules = files
    .map((name) => parse(readFileSync(join(PACKAGE_ROOT, "policies", name), "utf8")))
    .flatMap(({ rule = [], verdict = [] }) => [...rule.filter(({ decision }) => decision === "ask"), ...verdict]);
  expect(rules.length).toBeGreaterThan(200);
  const fits = ({ reason, loses }) => {
    const loss = loses ? [{ kind: loses, files: 1, unrestorable: 1, complete: true }] : [];
    const view = { kind: "run", command: "x", runs: { kind: "in_place" }, rules: [{ reason }], loss };
    return approvalSummary(view).join(" ").includes(reason);
  };
  expect(rules.filter((rule) => !fits(rule)).map(({ id }) => id)).toEqual([]);
});
