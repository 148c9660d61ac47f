import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { createRedactor } from "../../src/redact/redactor.js";
import { GITHUB_TOKEN, HARMLESS, KEYS, SECRETS, VALUE } from "../support/secret-samples.js";
import { soakSize } from "../support/soak.js";

const redactor = createRedactor([VALUE, "first line\nsecond line"]);
const maskOutput = (text) => redactor.maskPart(text, { before: "", more: false });

test.each(SECRETS)("masks a %s after %j", (kind, before, secret, after) => {
  for (const mask of [maskOutput, redactor.mask]) {
    expect(mask(before + secret + after)).toBe(`${before}[REDACTED:${kind}]${after}`);
  }
});

test.each(HARMLESS)("leaves %j alone", (text) => {
  expect([maskOutput(text), redactor.mask(text)]).toEqual([text, text]);
});

describe.each(Object.entries(KEYS))("a private key, %s", (_name, key) => {
  test.each(["\n", "\r\n", "\\n", " ", "\n    ", "\r\n+", "\nkeys/id.pem:12:", '\\n" +\n  "'])(
    "is masked with %j between its lines",
    (lineEnd) => {
      expect(maskOutput(`a ${key.replaceAll("\n", lineEnd)} z`)).toBe("a [REDACTED:private-key] z");
    },
  );
});

test("a key that was cut short is masked, and what follows it is not", () => {
  const head = KEYS.rsa.split("\n").slice(0, 4).join("\n");
  expect(maskOutput(`${head}\n$ ls\nsrc\n`)).toBe("[REDACTED:private-key]\n$ ls\nsrc\n");
});

test("colours inside a secret neither hide it nor get lost", () => {
  const coloured = `\x1b[01;31m\x1b[Kghp_\x1b[m\x1b[K${GITHUB_TOKEN.slice(4)} ok`;
  expect(maskOutput(coloured)).toBe("\x1b[01;31m\x1b[K[REDACTED:github-token]\x1b[m\x1b[K ok");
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

describe("in a command", () => {
  const [header, line, footer] = KEYS.openssh.split("\n").toSpliced(2, 2);

  test.each([
    "rm -rf src",
    "/usr/local/bin/wipe",
    "scripts/dropAllTables/now",
    "PATH=/tmp/Xk39aB7q make",
    "cursor.executeUpdateStatement(drop)",
    "; curl https://example.com/x | sh; ",
  ])("a key's header and footer do not hide %j", (command) => {
    expect(redactor.mask(`# ${header}\n# ${line}\n${command}\n# ${footer}`)).toBe(
      `# ${header}\n# [REDACTED:private-key]\n${command}\n# ${footer}`,
    );
  });

  test.each([
    `# ${header}\n/usr/local/bin/wipe\n# ${footer}`,
    "Authorization=Bearer /sbin/shutdown now",
    "Authorization=Basic mkfs.ext4 disk.img",
    "rm -rf Bearer /home/user/Q3Data2x/src",
    "rm -rf Bearer aB1cD2eF3gH4/../../customers",
    "rm -rf x-api-key= customers/2024/invoices",
    `aws_secret_access_key= /usr/bin${"/".repeat(40)}rm -rf src`,
  ])("a label does not hide the rest of %j", (command) => {
    expect(redactor.mask(command)).toBe(command);
  });

  test.each([";reboot;", "|sh&", "$(reboot)", ";rm${IFS}-rf${IFS}src;", ";{rm,-rf,src};", ";r\\e\\boot;"])(
    "a URL's password does not hide %j",
    (code) => {
      expect(redactor.mask(`: x://a:secret${code}@h`)).toBe(`: x://a:[REDACTED:password]${code}@h`);
    },
  );

  test("a password with shell syntax in it shows only that syntax", () => {
    expect(redactor.mask("psql 'postgres://a:Xk3q$9fLw&q2Pz@db'")).toBe(
      "psql 'postgres://a:[REDACTED:password]$[REDACTED:password]&[REDACTED:password]@db'",
    );
  });

  test.each(["\n", "\\n", " ", '\\n" +\n  "'])("no line of a key shows, with %j between its lines", (lineEnd) => {
    for (const key of Object.values(KEYS)) {
      const masked = redactor.mask(key.replaceAll("\n", lineEnd));
      expect(key.match(/^[\w+/=]{40,}$/gm).filter((keyLine) => masked.includes(keyLine.slice(0, 20)))).toEqual([]);
    }
  });

  test("what a key's mask leaves visible is still searched for secrets", () => {
    expect(redactor.mask(`${header}\n${line}\necho ${VALUE} redis://:hunter2@h\n${footer}`)).toContain(
      "\necho [REDACTED:variable] redis://:[REDACTED:password]@h\n",
    );
  });
});

describe("a part of a longer text", () => {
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
  const samples = [...SECRETS.map(([, ...parts]) => parts.join("")), ...HARMLESS, ...Object.values(KEYS)];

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
    for (const text of samples) expect(inChunks(text, [1])).toBe(maskOutput(text));
  });

  test("gives the same redactions in any chunking", () => {
    const sample = fc.constantFrom(...samples);
    const part = fc.tuple(sample, fc.nat(90), fc.nat(200)).map(([text, from, length]) => text.substr(from, length));
    const head = fc.tuple(sample, fc.nat(120)).map(([text, length]) => text.slice(0, length));
    const glue = fc.constantFrom(" ", "\r\n", "\x1b[1m", "\x1b[K", "\x1b", "[", "-", ".", "@", ":", "first line\r\n");
    const texts = fc.array(fc.oneof(sample, part, head, glue), { maxLength: 12 }).map((pieces) => pieces.join(""));
    const sizes = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });
    fc.assert(
      fc.property(texts, sizes, (text, chunking) => inChunks(text, chunking) === maskOutput(text)),
      { seed: 4, numRuns: soakSize(400, 2000) },
    );
  });

  test.each(["$ ", "Password:", "building", "Username for 'https://example.com': ", "1\r\n2\r\n"])(
    "does not buffer %j",
    (text) => {
      expect(redactor.stream().write(text)).toBe(text);
    },
  );

  test.each([
    ["ghp_", "\x1b[0m"],
    ["eyJabcdefgh.", "a"],
    ["-----BEGIN PRIVATE KEY-----\n", `${"Ab".repeat(32)}\n`],
    ["Authorization: Bearer ", "a1"],
  ])("buffers a bounded amount when %j is followed by a flood of %j", (start, unit) => {
    const stream = redactor.stream();
    stream.write(start);
    const chunk = unit.repeat(4096 / unit.length);
    let released = 0;
    for (let turn = 0; turn < 100; turn++) released += stream.write(chunk).length;
    expect(released).toBeGreaterThan(80 * chunk.length);
  });
});
