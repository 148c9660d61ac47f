import fc from "fast-check";
import { expect, test } from "vitest";
import { SecretForms } from "../../../src/network/tokens/secret-forms.js";
import { grpcFraming, maskingStream, SecretMask, webSocketFraming } from "../../../src/network/tokens/secret-mask.js";

const SECRET = 'made/up+Secret "1" ~?>';
const RUNS = { seed: 1, numRuns: 300 };
const cuts = fc.array(fc.nat(200), { maxLength: 40 });

function masked(text, positions, secret = SECRET) {
  const forms = new SecretForms();
  forms.add(secret);
  const mask = new SecretMask(forms);
  const ends = [0, ...positions.toSorted((a, b) => a - b), Infinity];
  const chunks = ends.slice(1).map((end, at) => Buffer.from(Buffer.from(text).subarray(ends[at], end)));
  return String(Buffer.concat([...chunks.map((chunk) => mask.push(chunk)), mask.flush()]));
}

const ENCODINGS = [
  (text) => text,
  (text) => JSON.stringify(text),
  (text) => JSON.stringify(text).replaceAll("/", "\\/"),
  encodeURIComponent,
  (text) => String(new URLSearchParams({ text })),
  (text) => Buffer.from(text).toString("base64"),
  (text) => Buffer.from(text).toString("base64url"),
];

test("a secret is masked in each encoding, wherever it stands and however the text is split", () => {
  fc.assert(
    fc.property(fc.string(), fc.string(), fc.constantFrom(...ENCODINGS), cuts, (before, after, encode, positions) => {
      const text = encode(before + SECRET + after);
      const result = masked(text, positions);
      expect(result).toHaveLength(text.length);
      expect(result).toContain("*".repeat(SECRET.length - 3));
    }),
    RUNS,
  );
});

test("parts of a secret pass unchanged", () => {
  const parts = fc.array(fc.nat(SECRET.length - 1).map((length) => SECRET.slice(0, length)));
  fc.assert(
    fc.property(parts, cuts, (all, positions) => void expect(masked(all.join(""), positions)).toBe(all.join(""))),
    RUNS,
  );
});

test("how much is held back does not show whether a guess is right", () => {
  const forms = new SecretForms();
  forms.add(SECRET);
  const passed = (guess) => new SecretMask(forms).push(Buffer.from(".".repeat(100) + guess)).length;
  expect(passed("made/u")).toBe(passed("wrong!"));
});

const withLength = (header, bytes) => (body) => {
  const length = Buffer.alloc(bytes);
  length.writeUInt16BE(body.length, bytes - 2);
  return Buffer.concat([Buffer.from(header), length, Buffer.from(body)]);
};

test.each([
  ["short WebSocket", webSocketFraming, (body) => Buffer.from([0x81, body.length, ...Buffer.from(body)])],
  ["medium WebSocket", webSocketFraming, withLength([0x81, 126], 2)],
  ["long WebSocket", webSocketFraming, withLength([0x81, 127], 8)],
  ["gRPC", grpcFraming, withLength([0], 4)],
])("%s messages are masked, and none waits for the next", (_name, framing, frameOf) => {
  const bodies = fc.array(fc.oneof(fc.string(), fc.constant(SECRET)));
  const property = fc.property(bodies, cuts, (all, positions) => {
    const forms = new SecretForms();
    forms.add(SECRET);
    const stream = maskingStream(forms, framing);
    const bytes = Buffer.concat(all.map(frameOf));
    const ends = [0, ...positions.toSorted((a, b) => a - b), Infinity];
    for (const [at, end] of ends.slice(1).entries()) stream.write(bytes.subarray(ends[at], end));
    const expected = all.map((body) => frameOf(body.replace(SECRET, "*".repeat(SECRET.length))));
    expect(stream.read() ?? Buffer.alloc(0)).toEqual(Buffer.concat(expected));
  });
  fc.assert(property, RUNS);
});

test("a password that is a plain word damages no download", () => {
  expect(masked("<id>deployment</id>", [], "deployment")).toBe("<id>deployment</id>");
});
