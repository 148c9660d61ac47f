import fc from "fast-check";
import { expect, test } from "vitest";
import { typeInto } from "../../../src/gateway/input/line-editor.js";
import { PendingInput } from "../../../src/gateway/input/pending-input.js";

const at = (kind, programs, shellBehind = false, promptCount = 1) => ({
  reader: { kind, programs, shellBehind },
  promptCount,
});
const SHELL = at("shell", [["bash"]]);
const NEXT_PROMPT = at("shell", [["bash"]], false, 2);
const NESTED = at("program", [["bash"]], true);
const PAGER = at("program", [["less"]], true);
const PSQL = at("program", [["psql"]]);

/** The interpretations of the last call. A `?` marks one that editing keys made unknown. */
function interpretationsAfter(calls) {
  let pending = PendingInput.NONE;
  let last;
  for (const [typed, context = SHELL, approved = false] of calls) {
    last = pending.type(typed, context);
    pending = last.afterSending(approved);
  }
  return last.interpretations.map(({ submitted, edited }) => `${edited ? "?" : ""}${submitted}`);
}

test.each([
  ["nothing is submitted without a key that submits", [["ls"]], [""]],
  ["CR and LF submit", [["a\rb\n"]], ["a\nb\n"]],
  ["what follows the last Enter waits", [["a\rb"], ["c\r"]], ["bc\n"]],
  ["backspace and ctrl+u are followed", [["x\x15lz\x7fs\r"]], ["ls\n"]],
  ["backspace stops at the start of the line", [["echo '\r\x7f\x7f'\r"]], ["echo '\n'\n"]],
  ["backspace over an accent is unknown", [["e\u0301\x7f\r"]], ["?e\u0301\n"]],
  ["ctrl+l changes nothing", [["l\x0cs\r"]], ["ls\n"]],
  ["a recalled line is unknown, though nothing was typed", [["\x1b[A"], ["\r"]], ["?\n"]],
  ["ctrl+u after a move clears an unknown part", [["ab\x02\x15\r"]], ["?ab\n"]],
  ["an edit does not taint the next line", [["a\x01\r"], ["b\r"]], ["b\n"]],
  ["an unknown key may have kept Enter from submitting", [["a\x16\r"], ["b\r"]], ["?b\n"]],
  ["a new prompt shows that it did not", [["a\x1f\r"], ["b\r", NEXT_PROMPT]], ["b\n", "b\n"]],
  ["ctrl+c ends that doubt", [["a\x16\r"], ["\x03b\r"]], ["b\n"]],
  ["ctrl+o submits", [["\x1b[A"], ["\x0f"]], ["?\n"]],
  ["ctrl+x starts a chord that may submit", [["ls\x18"]], ["?ls"]],
  ["a tab may run a substitution", [["ls $(date)/\t"]], ["ls $(date)/"]],
  ["ctrl+d hands over a line", [["ls\x04"]], ["ls"]],
  ["ctrl+z may have dropped the line", [["echo \x1als\r"]], ["?echo ls\n"]],
  ["ctrl+c parts two statements", [["echo '\r\x03ls\r"]], ["echo '\n", "ls\n"]],
  ["an open statement is judged with what continues it", [["rm \\\r"], ["-r a\r"]], ["rm \\\n-r a\n"]],
  ["a new prompt may or may not have kept the line", [["true\rrm "], ["a\r", NEXT_PROMPT]], ["rm a\n", "a\n"]],
  [
    "a pager has probably taken its keys",
    [
      ["q", PAGER],
      ["ls\r", NESTED],
    ],
    ["ls\n", "qls\n"],
  ],
  [
    "a nested shell may have left its statement",
    [
      ["echo '\r", NESTED],
      ["ls\r", NESTED],
    ],
    ["echo '\nls\n", "ls\n"],
  ],
  [
    "SQL is judged from the start of its statement",
    [
      ["a;\rdrop\r", PSQL],
      ["table t;\r", PSQL],
    ],
    ["drop\ntable t;\n", "table t;\n"],
  ],
  [
    "approved SQL is not asked about again",
    [
      ["drop table t\r", PSQL, true],
      [";\r", PSQL],
    ],
    [";\n"],
  ],
])("%s", (_name, calls, interpretations) => {
  expect(interpretationsAfter(calls)).toEqual(interpretations);
});

test("a line is the same however it is split over calls", () => {
  const keys = fc.array(fc.constantFrom("a", " ", "é", "'", "\x7f", "\x15", "\x01", "\x1b[D", "\x0c"), {
    maxLength: 30,
  });
  fc.assert(
    fc.property(keys, (pressed) => {
      const apart = [...pressed, "\r"].map((key) => [key]);
      expect(interpretationsAfter(apart)).toEqual(interpretationsAfter([[`${pressed.join("")}\r`]]));
    }),
    { seed: 1 },
  );
});

test("a flood of statements in one call loses none of them", () => {
  const { submissions } = typeInto({ text: "", edited: false }, `${"a\r\x03".repeat(1000)}last\r`);
  expect(submissions.length).toBeLessThan(20);
  expect(submissions.at(-1)).toEqual({ text: expect.stringContaining("last"), edited: true });
});

function lastInterpretations(lines, context) {
  let pending = PendingInput.NONE;
  for (const line of lines.slice(0, -1)) pending = pending.type(line, context).afterSending(false);
  return pending.type(lines.at(-1), context).interpretations;
}

test("a client's statement is judged in full, however many lines it has", () => {
  const interpretations = lastInterpretations(["drop\r", ...Array(40).fill("\r"), "table t;\r"], PSQL);
  expect(interpretations.map(({ submitted }) => submitted)).toContain(`drop\n${"\n".repeat(40)}table t;\n`);
  expect(interpretations.some(({ isPartial }) => isPartial)).toBe(false);
});

test.each([
  ["a statement too long to keep", ["drop\r", `${" ".repeat(1000)}\r`.repeat(50), "table t;\r"], PSQL, true],
  ["one that has ended", ["select\r", `${"1,".repeat(500)}\r`.repeat(50), "\x03", "select 1;\r"], PSQL, false],
  ["a long text in a pager", [`${"a".repeat(1000)}\r`.repeat(50), "b\r"], PAGER, false],
  ["too many statements in one call", ["a\r\x03".repeat(20)], SHELL, true],
  ["too many ways to read open statements", Array(12).fill("true &&\r"), NESTED, true],
])("whether text goes unchecked after %s", (_name, lines, context, expected) => {
  expect(lastInterpretations(lines, context).some(({ isPartial }) => isPartial)).toBe(expected);
});
