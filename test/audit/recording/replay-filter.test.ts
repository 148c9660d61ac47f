import xterm from "@xterm/headless";
import fc from "fast-check";
import { expect, test } from "vitest";
import { ReplayFilter } from "../../../src/audit/recording/replay-filter.js";

const UNSAFE = [
  ...["\x1b[6n", "\x1b[c", "\x1b[>c", "\x1bZ", "\x05", "\x1b[21t", "\x1b[?1$p", "\x1bP$qm\x1b\\", "\x1b]11;?\x07"],
  ...["\x1b]0;title\x07", "\x1b]52;c;aGk=\x1b\\", "\x1b_Gq=1\x1b\\", "\x1b[3J", "\x1bc", "\x0e", "\x9b"],
  ...["\x1b[?1000h", "\x1b[?1004h", "\x1b[?2004h", "\x1b[?25;1000h", "\x1b[4h", "\x1b=", "\x1b[>1u", "\x1b[>4;2m"],
];
const DRAWING = ["\x1b[1;31m", "\x1b[2;5H", "\x1b[2J", "\x1b[K", "\x1b[?25l", "\x1b[?7l", "\x1b[?1049h", "\r\n\t\b"];

function filtered(chunks) {
  const filter = new ReplayFilter();
  return { played: chunks.map((chunk) => filter.write(chunk)).join(""), end: filter.end() };
}

test.each(UNSAFE)("drops %j, whole or a character at a time", (sequence) => {
  for (const chunks of [[`a${sequence}z`], [...`a${sequence}z`]]) expect(filtered(chunks).played).toBe("az");
});

test.each(DRAWING)("keeps %j", (sequence) => {
  expect(filtered([...`a${sequence}z`]).played).toBe(`a${sequence}z`);
});

test("whatever was recorded, a terminal answers nothing and ends in the modes it began in", async () => {
  const piece = fc.constantFrom(...UNSAFE, ...DRAWING, "\x1b", "[", "]", "6n", "?1000h", "0;a", "\x07");
  const property = fc.asyncProperty(fc.array(piece, { maxLength: 30, size: "max" }), async (chunks) => {
    const viewer = new xterm.Terminal({ allowProposedApi: true });
    const modes = { ...viewer.modes };
    const effects = [];
    for (const on of [viewer.onData, viewer.onTitleChange]) on((text) => effects.push(text));
    const { played, end } = filtered(chunks);
    await new Promise((resolve) => viewer.write(played + end, resolve));
    expect([effects, viewer.modes, viewer.buffer.active.type]).toEqual([[], modes, "normal"]);
    viewer.dispose();
  });
  await fc.assert(property, { seed: 4, numRuns: 150 });
});
