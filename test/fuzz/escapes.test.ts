import fc from "fast-check";
import { expect, test } from "vitest";
import { ReplayFilter } from "../../src/audit/recording/replay-filter.js";
import { createRedactor } from "../../src/redact/redactor.js";
import { Output } from "../../src/terminal/output/output.js";
import { render } from "../../src/terminal/output/render.js";
import { MarkParser } from "../../src/terminal/shell/marks.js";
import { chunkSizes, chunksOf, cpuMs, fuzz, listOf } from "./fuzzing.js";

const NONCE = "0123456789ABCDEF";
const [OPENER, CLOSER] = [`\x1b]7717;${NONCE};`, `${NONCE}\x07`];
const CONTROL = /[\x00-\x08\x0b-\x1f\x7f-\x9f]/;
const redactor = createRedactor([]);

const number = fc.constantFrom("", "0", "1", "2", "3", "7", "25", "47", "200", "1049", "2004", "999999999999");
const sequence = fc
  .tuple(fc.constantFrom("", "", "", "?", ">"), listOf(number, 2), fc.constantFrom(..."@ABCDEFGHIJKLMPSTXZbdfhlmnrsu"))
  .map(([prefix, numbers, final]) => `\x1b[${prefix}${numbers.join(";")}${final}`);
const piece = fc.oneof(
  fc.constantFrom("a", "word ", " ", "> ", "é", "\u0301", "日", "🙂", "\r\n", "\r\n", "\n", "\r", "\b", "\t"),
  fc.constantFrom(..."\x00\x07\x0b\x0e\x18\x1b\x1b\x7f\x85\x90\x9b\x9c\x9d[]P\\(;?0m"),
  fc.constantFrom("\x1b7", "\x1b8", "\x1bM", "\x1bE", "\x1bc", "\x1b(B", "\x1b\\", "\x1b]0;t", "\x1b]52;c;", "\x1b_"),
  sequence,
);
const text = listOf(piece, 40).map((pieces) => pieces.join(""));
const size = fc.record({ cols: fc.constantFrom(2, 3, 10, 80), rows: fc.constantFrom(1, 2, 24) });

/** With marks whole and broken, bytes that are no UTF-8, and runs around the limits of a sequence and of a mark. */
const stream = listOf(
  fc.oneof(
    { weight: 10, arbitrary: piece },
    { weight: 3, arbitrary: fc.constantFrom(OPENER, CLOSER, `${OPENER}C${CLOSER}`, OPENER.slice(0, 12), NONCE) },
    fc.uint8Array({ maxLength: 3 }),
    fc.tuple(fc.constantFrom(490, 8140), fc.nat(50)).map(([base, more]) => "1".repeat(base + more)),
  ),
  25,
).map((pieces) => Buffer.concat(pieces.map((one) => Buffer.from(one))));

function parsed(chunks, show = () => {}) {
  const seen = { text: "", marks: [] };
  const parser = new MarkParser(NONCE, {
    text(bytes) {
      seen.text += bytes.toString("latin1");
      show(bytes);
    },
    mark: (kind, payload) => seen.marks.push([seen.text.length, kind, payload]),
  });
  for (const chunk of chunks) {
    const lent = Buffer.from(chunk);
    parser.write(lent);
    lent.fill(0);
    expect(parser.pending.length).toBeLessThanOrEqual(8192);
  }
  parser.end();
  return seen;
}

const outputOf = (screen) => new Output(screen, redactor, { answer() {}, setPaused() {} }, undefined);

function replayed(chunks) {
  const filter = new ReplayFilter();
  const shown = chunks.map((chunk) => filter.write(chunk)).join("");
  expect(filter.unfinished.length).toBeLessThanOrEqual(130);
  return shown;
}

const typing = fc.record({
  text: listOf(fc.constantFrom("a", "word", " ", "é", "\r", "\n", "\t", "\x03", "\x04", "\x7f", "\x1b[A"), 8).map(
    (keys) => keys.join(""),
  ),
  modes: fc.option(fc.record({ canonical: fc.boolean(), echo: fc.boolean() }), { nil: undefined }),
  awaited: fc.boolean(),
});

/** Times every parser of output, on `start` followed by `unit` many times. */
function expectLinear(start, unit, screen) {
  const repeated = (length) => start + unit.repeat(length / unit.length);
  const timeOf = (whole) =>
    cpuMs(() => {
      expect(render(whole, screen).length).toBeLessThanOrEqual(whole.length * (screen.cols + screen.rows));
      new ReplayFilter().write(whole);
      new MarkParser(NONCE, { text() {}, mark() {} }).write(Buffer.from(whole));
    });
  // Sixteen times the input. A square would be 256 times the time, and a collection can treble one run.
  const growth = () => timeOf(repeated(256_000)) / (timeOf(repeated(16_000)) + 3);
  expect([1, 2, 3].some(() => growth() < 64)).toBe(true);
}

fuzz({
  "text and marks are the same however the bytes are split": [
    300,
    stream,
    chunkSizes,
    (bytes, sizes) => expect(parsed(chunksOf(bytes, sizes))).toEqual(parsed([bytes])),
  ],
  "no control is left in rendered text, which renders as itself": [
    1000,
    text,
    size,
    (output, screen) => {
      const shown = render(output, screen);
      expect(shown).not.toMatch(CONTROL);
      expect(render(shown, screen)).toBe(shown);
    },
  ],
  "a result has no control and keeps to its size, whatever was shown and typed": [
    60,
    listOf(fc.tuple(stream, fc.option(typing)), 3),
    chunkSizes,
    size,
    fc.integer({ min: 1, max: 600 }),
    async (turns, sizes, screen, maxBytes) => {
      const output = outputOf(screen);
      for (const [bytes, typed] of turns) {
        if (typed) output.expectEcho(typed);
        parsed(chunksOf(bytes, sizes), (shown) => output.append(shown));
        expect(output.settledEnd).toBeLessThanOrEqual(output.transcript.end);
      }
      const result = output.stdout.headAndTail({ from: 0, to: output.transcript.end }, maxBytes).text;
      expect(result).not.toMatch(CONTROL);
      expect(Buffer.byteLength(result)).toBeLessThanOrEqual(maxBytes);
      expect((await output.screen.read()).text).not.toMatch(/[\x00-\x08\x0b-\x1f\x80-\x9f]/);
    },
  ],
  "the kernel's echo is hidden and the answer kept, however they are split": [
    200,
    fc.array(fc.stringMatching(/^[a-z é日>$]{1,12}$/), { minLength: 1, maxLength: 4 }),
    fc.array(fc.stringMatching(/^[A-Z]{1,12}$/)),
    chunkSizes,
    (lines, answer, sizes) => {
      const output = outputOf({ cols: 80, rows: 24 });
      output.expectEcho({ text: `${lines.join("\r")}\r`, modes: { canonical: true, echo: true }, awaited: true });
      const bytes = Buffer.from(`${[...lines, ...answer].join("\r\n")}\r\n`);
      parsed(chunksOf(bytes, sizes), (shown) => output.append(shown));
      expect(output.stdout.headAndTail({ from: 0, to: output.transcript.end }, 8000).text).toBe(answer.join("\n"));
    },
  ],
  "a replay is the same however it is split, and has only what draws": [
    500,
    text,
    chunkSizes,
    (recorded, sizes) => {
      const shown = replayed([recorded]);
      expect(replayed(chunksOf(recorded, sizes))).toBe(shown);
      const drawing = /\x1b(?:\[[\d;:]*[@-MPSTXZ`abdefmrsu]|\[\?(?:7|25|1049)[hl]|\([0B]|[78DEM])/g;
      expect(shown.replace(drawing, "").replaceAll(/[\b\r]/g, "")).not.toMatch(CONTROL);
    },
  ],
  "time and text grow no faster than the output": [
    4,
    listOf(fc.oneof(piece, fc.constant(OPENER)), 2).map((pieces) => pieces.join("")),
    fc.array(fc.oneof(piece, fc.constant(OPENER)), { minLength: 1, maxLength: 4 }).map((pieces) => pieces.join("")),
    size,
    expectLinear,
  ],
});

test("marks that never close cost no more than their bytes", () => expectLinear("", OPENER, { cols: 80, rows: 24 }));

test.each([
  ["S", "\n"],
  ["T", "\n"],
  ["L", "\n"],
  ["M", "\n"],
  ["I", "a\n"],
  ["Z", "a\n"],
  ["b", "aaaaa"],
])("a count of a billion before %s does not stop the emulator", async (final, text) => {
  const output = outputOf({ cols: 4, rows: 2 });
  output.append(Buffer.from(`a\x1b[999999999${final}`));
  expect((await output.screen.read()).text).toBe(text);
});

test("an unclosed mark near the size limit parses the same when the next opener is split", () => {
  for (let length = 8120; length < 8200; length++) {
    const bytes = Buffer.from(`${OPENER}${"1".repeat(length)}${OPENER}C${CLOSER}`);
    const cut = OPENER.length + length + 12;
    expect(parsed([bytes.subarray(0, cut), bytes.subarray(cut)])).toEqual(parsed([bytes]));
  }
});
