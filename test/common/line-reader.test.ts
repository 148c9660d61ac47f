import { PassThrough } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { onLines } from "../../src/common/line-reader.js";

test("lines come out the same however they are split, and a long one does not affect the others", () => {
  const line = fc.string({ unit: fc.constantFrom("a", "é", "\u2028", "😀"), maxLength: 8 });
  const property = fc.property(fc.array(line), fc.integer({ min: 1, max: 40 }), (lines, step) => {
    const stream = new PassThrough();
    const seen = [];
    onLines(stream, (text) => seen.push(text), { maxBytes: 12, onExcess: () => (tail) => seen.push({ tail }) });
    const bytes = Buffer.from(lines.map((text) => `${text}\n`).join(""));
    for (let at = 0; at < bytes.length; at += step) stream.emit("data", bytes.subarray(at, at + step));
    expect(seen).toEqual(lines.map((text) => (Buffer.byteLength(text) > 12 ? { tail: text } : text)));
  });
  fc.assert(property, { seed: 1 });
});
