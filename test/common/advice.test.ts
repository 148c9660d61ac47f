import { expect, test } from "vitest";
import { advice, joinMessages, NAME, renderMessage } from "../../src/common/advice.js";
import { GateError } from "../../src/common/errors.js";

const NO_TOOL = "These tools cannot do more about it: tell the user if the work needs that.";
const QUOTING = "terminal_read is in /a terminal_run. Give a cwd.";

test.each([
  [advice`Wait with ${NAME.read}, or stop.`, "Wait with terminal_read, or stop.", "Wait with look, or stop."],
  [
    joinMessages("It is hidden.", advice`If the work needs it, ${NAME.runAgainWith} unconfined: true.`),
    "It is hidden. If the work needs it, call terminal_run again with unconfined: true.",
    `It is hidden. ${NO_TOOL}`,
  ],
  [
    joinMessages(advice`Use ${NAME.check} first.`, false, advice`Then ${NAME.read} from ${0}.`),
    "Use policy_check first. Then terminal_read from 0.",
    `Then look from 0. ${NO_TOOL}`,
  ],
  [advice`Send ${NAME.ctrlC} in ${NAME.cwd}.`, "Send ctrl+c in cwd.", "Send C-c in cwd."],
  [QUOTING, QUOTING, QUOTING],
  [advice`${QUOTING} See ${NAME.read}.`, `${QUOTING} See terminal_read.`, `${QUOTING} See look.`],
])("%s is rendered for the core and for another toolset", (message, core, other) => {
  expect(renderMessage(message)).toBe(core);
  expect(renderMessage(message, { read: "look", ctrlC: "C-c" })).toBe(other);
});

test("messages without placeholders join to a plain string", () => {
  expect([joinMessages("One.", undefined, "Two."), joinMessages(false, "")]).toEqual(["One. Two.", undefined]);
});

test("an error's message has the core's names, and its text can be masked and rendered for another toolset", () => {
  const { message, text } = new GateError("busy", { what: "It runs hunter2.", next: advice`Use ${NAME.read}.` });
  expect(message).toBe("It runs hunter2. Use terminal_read.");
  const masked = text.map((part) => part.replace("hunter2", "*"));
  expect(renderMessage(masked, { read: "look" })).toBe("It runs *. Use look.");
  expect(JSON.stringify(text)).toBe(JSON.stringify(message));
});
