import fc from "fast-check";
import { expect, test } from "vitest";
import { createRedactor } from "../../../src/redact/redactor.js";
import { Output } from "../../../src/terminal/output/output.js";
import { RING_BYTES, Transcript } from "../../../src/terminal/output/transcript.js";
import { MarkParser } from "../../../src/terminal/shell/marks.js";

const NONCE = "0123456789ABCDEF";
const SECRET = "s3cr3t-Value-0f-the-Variable-91";
const mark = (body, nonce = NONCE) => `\x1b]7717;${nonce};${body}${nonce}\x07`;
const redactor = createRedactor([SECRET]);

const FRAGMENTS = [
  ...["text", " ", "\r\n", "\r", "\b", "\t", "ñ", "日本", "🙂", "\x1b", "\x07"],
  ...[
    "\x1b[31m",
    "\x1b[K",
    "\x1b[2A",
    "\x1b[H",
    "\x1b[?1h",
    "\x1b[?1l",
    "\x1b[?1049h",
    "\x1b[?1049l",
    "\x1b]0;title\x07",
  ],
  ...[mark("C"), mark("D1;0;/a\x07\n\x1b]é"), mark("D1;0;/", "FFFF"), mark("D2;0;/cut").slice(0, 28)],
  ...[SECRET, `${SECRET.slice(0, 9)}\x1b[1m${SECRET.slice(9)}`, ` ghp_${"aB3d".repeat(9)} `],
].map((text) => Buffer.from(text));

function digest(chunks) {
  const recorded = [];
  const marks = [];
  const output = new Output({ cols: 80, rows: 24 }, redactor, { answer() {}, setPaused() {} }, (bytes) =>
    recorded.push(Buffer.from(bytes)),
  );
  const parser = new MarkParser(NONCE, {
    text: (bytes) => output.append(bytes),
    mark: (kind, payload) => marks.push([output.transcript.end, kind, payload]),
  });
  for (const chunk of chunks) {
    const lent = Buffer.from(chunk);
    parser.write(lent);
    lent.fill(0);
  }
  parser.end();
  const { applicationCursor, alternate, paintedSince } = output.screen;
  const text = output.stdout.headAndTail({ from: 0, to: output.transcript.end }, 300);
  return {
    marks,
    text,
    recorded: Buffer.concat(recorded).toString("latin1"),
    applicationCursor,
    alternate,
    paintedSince,
  };
}

test("any chunking of a stream gives the same output, marks, modes and redactions", () => {
  const stream = fc.array(
    fc.oneof({ weight: 9, arbitrary: fc.constantFrom(...FRAGMENTS) }, fc.uint8Array({ maxLength: 3 })),
    {
      maxLength: 40,
      size: "max",
    },
  );
  fc.assert(
    fc.property(stream, fc.array(fc.integer({ min: 1, max: 30 }), { minLength: 1 }), (fragments, sizes) => {
      const bytes = Buffer.concat(fragments);
      const chunks = [];
      for (let at = 0; at < bytes.length; at += chunks.at(-1).length) {
        chunks.push(bytes.subarray(at, at + sizes[chunks.length % sizes.length]));
      }
      const whole = digest([bytes]);
      expect(digest(chunks)).toEqual(whole);
      expect(whole.text.text).not.toContain(SECRET);
      expect(whole.recorded).not.toContain(`${NONCE};`);
    }),
    { seed: 7717, numRuns: 1500 },
  );
});

test("only a whole mark with the nonce counts", () => {
  const stream = `a${mark("D1;0;/", "FFFF")}${mark("D2;0;/cut").slice(0, 28)}${mark("D3;7;/x\x07y")}`;
  expect(digest([Buffer.from(stream)]).marks.map(([, ...rest]) => rest)).toEqual([["D", "3;7;/x\x07y"]]);
});

test("the ring stores the last megabyte at stable offsets", () => {
  const all = Buffer.from(Array.from({ length: 400_000 }, (_, line) => line).join("\n"));
  const transcript = new Transcript();
  for (let at = 0; at < all.length; at += 4093) transcript.append(all.subarray(at, at + 4093));
  expect(transcript.start).toBe(all.length - RING_BYTES);
  expect(transcript.bytes(transcript.start, transcript.end).equals(all.subarray(-RING_BYTES))).toBe(true);
  expect(transcript.bytes(0, 100).equals(all.subarray(0, 100))).toBe(true);
});
