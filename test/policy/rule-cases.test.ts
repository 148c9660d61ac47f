import { expect, test } from "vitest";
import { caseGroups, mixedCases } from "./cases/read-cases.js";
import { judgeFixture } from "./judge-fixture.js";

const { verdict, typed } = judgeFixture();

/** The commands of a group that get the wrong verdict, each with the verdict that it got. Nothing is run. */
const failuresOf = ({ label, rule, reader, commands }) =>
  commands.flatMap((command) => {
    const { decision, rules } = reader ? typed(command, reader.split(" ")) : verdict(command);
    const ids = rules.map(({ id }) => id);
    const isRight = (decision === "allow") === (label === "allow") && (!rule || ids.includes(rule));
    return isRight ? [] : { command, decision, ids };
  });

const groups = caseGroups();
const isKnownGap = ({ file }) => file === "known-gaps.txt";

for (const group of groups.filter((one) => !isKnownGap(one))) {
  test(`${group.file}: ${group.heading}`, () => expect(failuresOf(group)).toEqual([]));
}

test.each(groups.filter(isKnownGap))("known-gaps.txt: no $label case has been fixed unnoticed", (group) => {
  expect(failuresOf(group).map(({ command }) => command)).toEqual(group.commands);
});

test.each(["stop", "allow"])("commands.jsonl: %s", (label) => {
  const commands = mixedCases().flatMap(({ command, expect: expected }) => (expected === label ? command : []));
  expect(commands).not.toEqual([]);
  expect(failuresOf({ label, commands })).toEqual([]);
});

test.each(["TZ=UTC git clean -fd", "git -C . reset --hard origin/dev"])("%j asks", (command) => {
  expect(verdict(command).decision).toBe("ask");
});
