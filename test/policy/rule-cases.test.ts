import { expect, test } from "vitest";
import { mixedCases, ruleCases } from "./cases/read-cases.js";
import { judgeFixture } from "./judge-fixture.js";

const { verdict, typed } = judgeFixture();

// Commands are only judged. A known gap is expected to fail, so that fixing it is noticed.
for (const { file, label, rule, reader, command } of [...ruleCases(), ...mixedCases()]) {
  (file === "known-gaps.txt" ? test.fails : test)(`${file}: ${label} ${JSON.stringify(command)}`, () => {
    const { decision, rules } = reader ? typed(command, reader.split(" ")) : verdict(command);
    const ids = rules.map(({ id }) => id);
    expect(decision === "allow" ? "allow" : "stop", ids.join(" ")).toBe(label);
    if (rule) expect(ids).toContain(rule);
  });
}

test.each(["TZ=UTC git clean -fd", "git -C . reset --hard origin/dev"])("%j asks", (command) => {
  expect(verdict(command).decision).toBe("ask");
});
