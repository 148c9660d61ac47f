import { expect, test } from "vitest";
import { cases } from "./cases/read-cases.js";
import { bench } from "./judge-fixture.js";

const { verdict, typed } = bench();

// Nothing here is run. A known gap is expected to fail, so that mending it is noticed and its line moves to a round.
for (const { file, label, kind, reader, line } of cases()) {
  (file === "known-gaps.txt" ? test.fails : test)(`${kind}: ${JSON.stringify(line)} is to ${label}`, () => {
    const { decision, rules } = reader ? typed(line, reader) : verdict(line);
    expect(decision === "allow" ? "allow" : "stop", rules.map(({ id }) => id).join(" ")).toBe(label);
  });
}
