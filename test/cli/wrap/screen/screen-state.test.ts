import headless from "@xterm/headless";
import { describe, expect, test } from "vitest";
import { ScreenState } from "../../../../src/cli/wrap/screen/screen-state.js";

const SIZE = { cols: 30, rows: 8 };

function terminalAfter(...outputs) {
  const terminal = new headless.Terminal({ ...SIZE, allowProposedApi: true, logLevel: "off" });
  for (const output of outputs) terminal._core.writeSync(Buffer.from(output));
  const { active } = terminal.buffer;
  const lines = Array.from({ length: active.length }, (_, y) => active.getLine(y));
  const stylesOf = (line) =>
    Array.from({ length: SIZE.cols }, (_, x) => line.getCell(x))
      .map((cell) => `${cell.getFgColor()}/${cell.getBgColor()}/${Boolean(cell.isBold() || cell.isInvisible())}`)
      .join();
  return {
    type: active.type,
    text: lines.map((line) => line.translateToString().trimEnd()),
    styles: lines.map(stylesOf),
    cursor: [active.cursorX, active.cursorY],
    modes: terminal.modes,
  };
}

function stateAfter(output, chunkBytes) {
  const state = new ScreenState(SIZE);
  const bytes = Buffer.from(output);
  for (let at = 0; at < bytes.length; at += chunkBytes) state.write(bytes.subarray(at, at + chunkBytes));
  return state;
}

const EURO = Buffer.from("€");
const CASES = [
  ["plain lines", "one\r\n".repeat(20), "two"],
  ["styles", "\x1b[1m\x1b[31ma\x1b[39m\x1b[44m\x1b[32mb", "c"],
  ["hidden text", "\x1b[8ma", "b"],
  ["input modes", "\x1b[?1;1004;2004h\x1b[?1002h\x1b[?1006h\x1b=\x1b[4h\x1b[?7l", "x"],
  ["line drawing", "\x1b(0qq", "qq"],
  ["a scroll region", "top\x1b[2;4r\x1b[4;3Hin", "\n\n\nend"],
  ["a frozen screen", "a\x1b[?2026h", "b"],
  ["half a sequence", "a\x1b[3", "1mb"],
  ["an open title", "a\x1b]0;ti", "tle\x07b"],
  ["an open DCS", "a\x1bPzz", "z\x1b\\b"],
  ["half a character", EURO.subarray(0, 2), EURO.subarray(2)],
  ["the alternate screen", "main\x1b[?1049h\x1b[3;5H\x1b[1;35mé界\x1b[8;1Hstatus\x1b[2;2H", "x"],
  ["the alternate screen, left later", "main\x1b[?1049halt", "\x1b[?1049l!"],
  ["the alternate screen, entered twice", "\x1b[?1049hold\x1b[?1049l\x1b[?1049hnew", "!"],
  ["a region on the alternate screen", "\x1b[?1049htop\x1b[3;6r\x1b[?6h\x1b[2;2Ha", "b\n\n\n\nc"],
  ["a flood on the alternate screen", `\x1b[?1049h\x1b[8Hkept${"\x1b[Hframe".repeat(20_000)}`, "!"],
];

describe.each([1, 4096])("in chunks of %i bytes", (chunkBytes) => {
  test.each(CASES)("a prompt is legible over %s, and leaves no trace", (_, before, after) => {
    const state = stateAfter(before, chunkBytes);
    const prompt = `${state.cover()}quiz\x1b[8Hlast`;
    expect(terminalAfter(before, prompt)).toEqual(terminalAfter("\x1b[?1049hquiz\x1b[8Hlast"));
    expect(terminalAfter(before, prompt, state.uncover(), after)).toEqual(terminalAfter(before, after));
  });
});

test.each(CASES)("the terminal is sane after a program dies with %s", (_, output) => {
  const { type, modes, text } = terminalAfter(output, stateAfter(output, 4096).reset(), "\r\nquit");
  expect({ type, modes }).toEqual({ type: "normal", modes: terminalAfter().modes });
  expect(text.join("\n")).toContain("quit");
});

test.each([
  ["text", ""],
  ["\x1b[?1049h\x1b[?25l\x1b[>1u\x1b[31m\x1b[m\x1b[<u\x1b[?25h\x1b[?1049l\x1b[1;8r", ""],
  ["\x1b[>1u\x1b[?1049h\x1b[>1u\x1b[>5u", "\x1b[<2u\x1b[?1049l\x1b[<1u"],
  ["\x1b[=5u\x1b[>4;2m\x1b[6 q", "\x1b[=0u\x1b[>4;0m\x1b[0 q"],
  ["\x1b]11;?\x07\x1b]10;#000\x07", "\x1b]110\x07"],
])("after %j, the reset is %j", (output, reset) => {
  expect(stateAfter(output, 1).reset()).toBe(reset);
});

test("an endless string takes bounded memory", () => {
  expect(stateAfter(`\x1b]52;${"a".repeat(1_000_000)}`, 4096).uncover().length).toBeLessThan(5000);
});
