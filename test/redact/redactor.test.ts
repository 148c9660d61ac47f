import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { createRedactor } from "../../src/redact/create-redactor.js";
import { GITHUB_TOKEN, HARMLESS, KEYS, SECRETS, VALUE } from "./samples.js";

const redactor = createRedactor([VALUE, "first line\nsecond line"]);

test.each(SECRETS)("masks a %s after %j", (kind, before, secret, after) => {
  expect(redactor.mask(before + secret + after)).toBe(`${before}[REDACTED:${kind}]${after}`);
});

test.each(HARMLESS)("leaves %j alone", (text) => {
  expect(redactor.mask(text)).toBe(text);
});

describe.each(Object.entries(KEYS))("a private key, %s", (_name, key) => {
  test.each(["\n", "\r\n", "\\n", " ", "\n    ", "\r\n+", "\nkeys/id.pem:12:", '\\n" +\n  "'])(
    "is masked with %j between its lines",
    (lineEnd) => {
      expect(redactor.mask(`a ${key.replaceAll("\n", lineEnd)} z`)).toBe("a [REDACTED:private-key] z");
    },
  );
});

test("a key that was cut short is masked, and what follows it is not", () => {
  const head = KEYS.rsa.split("\n").slice(0, 4).join("\n");
  expect(redactor.mask(`${head}\n$ ls\nsrc\n`)).toBe("[REDACTED:private-key]\n$ ls\nsrc\n");
});

test("colours inside a secret neither hide it nor get lost", () => {
  const coloured = `\x1b[01;31m\x1b[Kghp_\x1b[m\x1b[K${GITHUB_TOKEN.slice(4)} ok`;
  expect(redactor.mask(coloured)).toBe("\x1b[01;31m\x1b[K[REDACTED:github-token]\x1b[m\x1b[K ok");
});

test.each(["", "1", "true", "false", "postgres", "Production", "8080", "20.11.1", "/run/user/1000/agent.sock"])(
  "the value %j is too plain to mask",
  (value) => {
    expect(createRedactor([value]).mask(`a ${value} z`)).toBe(`a ${value} z`);
  },
);

test.each([
  ["hunter2", "hunter2"],
  ["p(a[s$s*.", "p(a[s$s*."],
  ["/K7MDENG/bPxRfiCY", "/K7MDENG/bPxRfiCY"],
  ["line one\nline two\n", "line one\r\nline two"],
  ['say "friend"', 'say \\"friend\\"'],
  [`${GITHUB_TOKEN}:and-more`, `${GITHUB_TOKEN}:and-more`],
])("the value %j is masked where it shows as %j", (value, shown) => {
  expect(createRedactor([value]).mask(`a ${shown} z`)).toBe("a [REDACTED:variable] z");
});

describe("a stretch of a longer text", () => {
  test.each([
    ["github-token", GITHUB_TOKEN, 12],
    ["variable", VALUE, 12],
    ["private-key", KEYS.rsa, 34],
    ["private-key", KEYS.rsa, 900],
  ])("shows neither half of a %s (case %#)", (kind, secret, cut) => {
    const first = `a ${secret.slice(0, cut)}`;
    expect(redactor.maskPart(first, { before: "", more: true })).toBe(`a [REDACTED:${kind}]`);
    expect(redactor.maskPart(`${secret.slice(cut)} z`, { before: first, more: false })).toBe(`[REDACTED:${kind}] z`);
  });

  test.each(["npm_config", "sk-learn", "http://localhost:3000", "ASIA", "correct", "Password:"])(
    "may end in %j",
    (text) => {
      expect(redactor.maskPart(text, { before: `${GITHUB_TOKEN} `, more: true })).toBe(text);
    },
  );
});

describe("a stream", () => {
  const wholes = [...SECRETS.map(([, ...parts]) => parts.join("")), ...HARMLESS, ...Object.values(KEYS)];

  function inChunks(text, sizes) {
    const stream = redactor.stream();
    let masked = "";
    for (let at = 0, turn = 0; at < text.length; turn++) {
      const size = sizes[turn % sizes.length];
      masked += stream.write(text.slice(at, at + size));
      at += size;
    }
    return masked + stream.end();
  }

  test("masks every sample when it comes a character at a time", () => {
    for (const text of wholes) expect(inChunks(text, [1])).toBe(redactor.mask(text));
  });

  test("gives the same redactions in any chunking", () => {
    const whole = fc.constantFrom(...wholes);
    const part = fc.tuple(whole, fc.nat(90), fc.nat(200)).map(([text, from, length]) => text.substr(from, length));
    const head = fc.tuple(whole, fc.nat(120)).map(([text, length]) => text.slice(0, length));
    const glue = fc.constantFrom(" ", "\r\n", "\x1b[1m", "\x1b[K", "\x1b", "[", "-", ".", "@", ":", "first line\r\n");
    const texts = fc.array(fc.oneof(whole, part, head, glue), { maxLength: 12 }).map((pieces) => pieces.join(""));
    const sizes = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });
    fc.assert(
      fc.property(texts, sizes, (text, chunking) => inChunks(text, chunking) === redactor.mask(text)),
      { seed: 4, numRuns: 2000 },
    );
  });

  test.each(["$ ", "Password:", "building", "Username for 'https://example.com': ", "1\r\n2\r\n"])(
    "does not hold back %j",
    (text) => {
      expect(redactor.stream().write(text)).toBe(text);
    },
  );

  test.each([
    ["ghp_", "\x1b[0m"],
    ["eyJabcdefgh.", "a"],
    ["-----BEGIN PRIVATE KEY-----\n", `${"Ab".repeat(32)}\n`],
    ["Authorization: Bearer ", "a1"],
  ])("holds back a bounded amount when %j is followed by a flood of %j", (start, unit) => {
    const stream = redactor.stream();
    stream.write(start);
    const chunk = unit.repeat(4096 / unit.length);
    let released = 0;
    for (let turn = 0; turn < 100; turn++) released += stream.write(chunk).length;
    expect(released).toBeGreaterThan(80 * chunk.length);
  });
});
