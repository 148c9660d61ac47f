// `render` is a second, cheaper terminal emulator. Its text, printed as it is, must draw the rows that xterm.js draws
// from the original bytes. That ignores which rows are joined and whether blanks are tabs, so the tables check those.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import xterm from "@xterm/headless";
import fc from "fast-check";
import { expect, test } from "vitest";
import { render } from "../../../src/terminal/output/render.js";
import { soakSize } from "../../support/soak.js";

const SIZE = { cols: 10, rows: 4 };
const emulator = new xterm.Terminal({ scrollback: 200, convertEol: true, allowProposedApi: true, logLevel: "off" });

/** Scrollback and screen, without trailing blanks. */
function rowsOf(output, { cols, rows }) {
  emulator.reset();
  emulator.resize(cols, rows);
  // The public `write` waits for a timer, which would take most of this file's time.
  emulator._core.writeSync(output);
  const { normal } = emulator.buffer;
  const lines = Array.from({ length: normal.length }, (_, y) => normal.getLine(y).translateToString().trimEnd());
  return lines.join("\n").trimEnd();
}

function expectAgreement(output, size) {
  expect(rowsOf(render(output, size), size)).toBe(rowsOf(output, size));
}

/** Recorded on a PTY of 60 by 12 with TERM=xterm-256color. */
const RECORDINGS = JSON.parse(readFileSync(join(import.meta.dirname, "fixtures/recordings.json"), "utf8"));

test.each(Object.entries(RECORDINGS))("agrees with xterm.js on %s, after each line and redraw", (_name, output) => {
  for (const { index } of output.matchAll(/\r|$/g)) expectAgreement(output.slice(0, index), { cols: 60, rows: 12 });
});

const aptProgress = (percent) => `\x1b7\x1b[4;0f\x1b[42m[${percent}%] ###\x1b[49m\x1b8`;

test.each([
  ["a spinner", "work |\b/\b-\b\\\bdone\r\n"],
  ["a status line that is erased", "\r\x1b[2K1/3\r\x1b[2K2/3\r\x1b[2Kok\r\n"],
  ["a status line that is erased before a newline", "50%\r\x1b[0m\x1b[K\r\ndone"],
  ["docker's layers", "a: wait\r\nb: wait\r\n\x1b[2A\x1b[2K\ra: done\r\x1b[2B\x1b[1A\x1b[2K\rb: done\r\x1b[1B"],
  ["a block that log-update redraws", "one\r\ntwo\r\n\x1b[2K\x1b[1A\x1b[2K\x1b[1A\x1b[2K\x1b[Gthree\r\n"],
  [
    "apt's bar below a scroll region",
    `\r\n\x1b7\x1b[0;3r\x1b8\x1b[1A${[1, 2, 3, 4, 5].map((n) => `${aptProgress(n)}pkg ${n}\r\n`).join("")}\x1b7\x1b[0;4r\x1b8\x1b[1A\x1b[J`,
  ],
  ["a watcher that clears, then goes home", "1\r\n2\r\n3\r\n4\r\n5\r\n6\r\n\x1b[2J\x1b[Hagain\r\n"],
  ["ncurses repeating a character", "-\x1b[7b\r\n"],
  ["a line that an editor inserts", "one\r\nthree\r\x1b[Ltwo"],
])("agrees with xterm.js on %s", (_name, output) => expectAgreement(output, SIZE));

const count = fc.constantFrom("", "0", "1", "2", "3", "9", "99");
const piece = fc.oneof(
  { weight: 4, arbitrary: fc.constantFrom("a", "word ", "0123456", " ", "e\u0301", "日", "日本語", "x\x1b[2b") },
  {
    weight: 3,
    arbitrary: fc.constantFrom("\r\n", "\n", "\r", "\b", "\t", "\x1bD", "\x1bM", "\x1bE", "\x1b7", "\x1b8"),
  },
  {
    weight: 2,
    arbitrary: fc.tuple(count, fc.constantFrom(..."@ABCDEFGLMPXd`")).map(([n, final]) => `\x1b[${n}${final}`),
  },
  fc.tuple(count, count).map(([row, column]) => `\x1b[${row};${column}H`),
  fc.constantFrom("\x1b[K", "\x1b[1K", "\x1b[2K", "\x1b[J", "\x1b[H\x1b[2J", "\x1b[2J\x1b[H", "\x1b[r"),
  fc.constantFrom("\x1b[1;31m", "\x1b[?25l", "\x1b]0;title\x07", "\x07", "\r\x1b7\x1b[?1049hpaint\x1b[?1049l"),
);

const outputOf = (pieces) => fc.array(pieces, { maxLength: 30, size: "max" }).map((list) => list.join(""));
/** These can leave a scroll region, and what happens below one differs on purpose. */
const JUMP = /\x1b(?:8|\[[\d;]+[Hd])/;
const pieceInRegion = fc.oneof(
  { weight: 12, arbitrary: piece.filter((text) => !JUMP.test(text)) },
  fc.constant("\x1b[;2r"),
);
const generated = fc.oneof(outputOf(piece), outputOf(pieceInRegion));
const height = fc.constantFrom(3, 6);
const RUNS = { seed: 7717, numRuns: soakSize(400, 10_000) };

test("agrees with xterm.js on generated output that is too short to wrap", () => {
  fc.assert(
    fc.property(generated, height, (output, rows) => expectAgreement(output, { cols: 900, rows })),
    RUNS,
  );
});

test("agrees with xterm.js on generated output that wraps, apart from blank rows", () => {
  const filledRows = (output, size) => rowsOf(output, size).split("\n").filter(Boolean);
  const size = fc.record({ cols: fc.constantFrom(5, 10, 20), rows: height });
  // A wide character that wraps leaves a gap, which the joined line does not have.
  const narrow = generated.map((output) => output.replace(/[日本語]/g, "w"));
  const agrees = (output, size) =>
    void expect(filledRows(render(output, size), size)).toEqual(filledRows(output, size));
  fc.assert(fc.property(narrow, size, agrees), RUNS);
});

test.each([
  ["ED 2 also moves the cursor home, so the text starts with no blank lines", "a\r\nb\x1b[2Jc", "c"],
  ["ED 3 and a reset keep the scrollback, which nobody has read yet", "1\n2\n3\n4\n5\x1b[3J\x1bcx", "1\nx"],
  ["SU and SD are ignored, so no line is lost", "a\x1b[S\x1b[Tb", "ab"],
  ["a scroll region always starts at the first row, so its lines are kept", "\x1b[2;3ra\nb\nc\nd", "a\nb\nc\nd"],
  ["the last row scrolls even below a region, so its lines are kept", "\x1b[;2r\x1b[4Ha\nb\nc", "\n\n\na\nb\nc"],
  ["an emoji is two columns wide, as since Unicode 9", "🙂x\r\x1b[2Cy", "🙂y"],
  ["an unfinished string ends with its line", "\x1b]stray\r\nkept", "\nkept"],
  ["output that began on the alternate screen is dropped", "paint\x1b[?1049lafter", "after"],
  ["an erased row that a line wrapped onto is no blank line", "0123456789a\r\x1b[K\nb", "0123456789\nb"],
  ["modes and character sets are ignored", "\x1b[?7l\x1b(00123456789q", "0123456789q"],
])("differs on purpose: %s", (_why, output, text) => {
  expect(render(output, SIZE)).toBe(text);
  expect(rowsOf(text, SIZE)).not.toBe(rowsOf(output, SIZE));
});

test("a pile of combining marks is kept, but not in one cell, which would be slow to edit", () => {
  const pile = `a${"\u0301".repeat(100)}`;
  expect(render(`x\r${pile}`, SIZE)).toBe(pile);
  expect(render(`${pile}\rx`, SIZE)).toMatch(/^x\u0301+$/);
});

test.each([
  ["abc\rx", "xbc"],
  ["abc\r\r\x1b[K\nx", "\nx"],
  ["abc\r\x1b[Kx", "x"],
  ["abc\r   \rx\r\n", "x\n"],
  ["ab\b\bc", "cb"],
  ["_\bb_\bo", "bo"],
  ["日本語\rab", "ab本語"],
  ["日本語\ra", "a 本語"],
  ["e\u0301x\r\x1b[Cy", "e\u0301y"],
  ["a\tb\r\nc\rd", "a\tb\nd"],
  ["0123456789abc\r\nx\ry", "0123456789abc\ny"],
  ["0123456789abc\x1b[A\r\x1b[Jnew", "new"],
  ["012345678日\rx", "012345678x"],
  ["1\r\n2\r\n3\r\n4\r\n5\x1b[9A\rx", "1\nx\n3\n4\n5"],
  ["a\x1b[3Cb", "a   b"],
  ["abcd\x1b[3D\x1b[P", "acd"],
  ["a\x1b7bc\x1b8x", "axc"],
  ["\x1b]8;;https://example.invalid\x1b\\link\x1b]8;;\x1b\\", "link"],
  ["a\x00\x7f\x0eb", "ab"],
  ["a\x1b[999999999B\x1b[999999999Cb", "a\n\n\n         b"],
])("%j reads as %j", (output, text) => {
  expect(render(output, SIZE)).toBe(text);
});
