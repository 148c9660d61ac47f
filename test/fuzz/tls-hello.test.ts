import { Duplex } from "node:stream";
import { connect } from "node:tls";
import fc from "fast-check";
import { expect, test } from "vitest";
import { openingOf } from "../../src/network/proxy/tls-hello.js";
import { chunkSizes, chunksOf, damage, damaged, fuzz } from "./fuzzing.js";

/** OpenSSL's own hello, without its record header. */
const helloFor = (servername, maxVersion) =>
  new Promise((resolve) => {
    const socket = new Duplex({ read() {}, write: (bytes) => resolve(bytes.subarray(5)) });
    connect({ socket, servername, maxVersion }).on("error", () => {});
  });

const sized = (lengthBytes, ...parts) => {
  const body = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const length = Buffer.alloc(lengthBytes);
  length.writeUIntBE(body.length, 0, lengthBytes);
  return Buffer.concat([length, body]);
};
const record = (fragment, type = 22) => Buffer.concat([Buffer.of(type, 3, 1), sized(2, fragment)]);
const inRecords = (hello, sizes) => Buffer.concat(chunksOf(hello, sizes).map((fragment) => record(fragment)));
const serverNames = (...names) => [[0, 0], sized(2, sized(2, ...names.flatMap((name) => [[0], sized(2, name)])))];
const helloWith = (...extensions) =>
  Buffer.concat([
    Buffer.of(1),
    sized(3, Buffer.alloc(34), sized(1), sized(2, [0x13, 1]), sized(1, [0]), sized(2, ...extensions.flat())),
  ]);

const name = fc.stringMatching(/^[a-z][a-zA-Z0-9-]{0,30}\.test$/);
const sample = await helloFor("site.test");

fuzz({
  "a real hello gives its name, however it is split, and not before it is whole": [
    60,
    fc.option(name, { nil: undefined }),
    fc.constantFrom("TLSv1.2", "TLSv1.3"),
    chunkSizes,
    fc.nat(),
    fc.boolean(),
    async (serverName, version, sizes, cut, isTlsPort) => {
      const bytes = inRecords(await helloFor(serverName, version), sizes);
      expect(openingOf(bytes, isTlsPort)).toEqual({ kind: "tls", serverName: serverName?.toLowerCase() });
      expect(openingOf(bytes.subarray(0, cut % bytes.length), isTlsPort)).toEqual({ kind: "incomplete" });
    },
  ],
  "a damaged hello never throws, and a decision stands whatever follows": [
    2000,
    chunkSizes,
    damage,
    fc.uint8Array(),
    (sizes, edits, more) => {
      const bytes = damaged(inRecords(sample, sizes), edits);
      const opening = openingOf(bytes, true);
      expect(opening.serverName ?? "none").toMatch(/^[\w.:[\]-]*$/);
      if (opening.kind !== "incomplete") expect(openingOf(Buffer.concat([bytes, more]), true)).toEqual(opening);
    },
  ],
});

test.each([
  ["one name", record(helloWith(serverNames("a.test."))), "tls"],
  ["two names in a list", record(helloWith(serverNames("a.test", "b.test"))), "malformed"],
  ["two lists", record(helloWith(serverNames("a.test"), serverNames("b.test"))), "malformed"],
  ["a NUL in the name", record(helloWith(serverNames("a.test\0.b.test"))), "malformed"],
  ["an alert before the hello", Buffer.concat([record([1, 90], 21), record(sample)]), "malformed"],
  ["an alert inside the hello", Buffer.concat([record(sample.subarray(0, 9)), record([1, 90], 21)]), "malformed"],
  ["a hello of megabytes", record([1, 0xff, 0, 0]), "malformed"],
  ["empty records without end", Buffer.concat(Array(20_000).fill(record([]))), "malformed"],
  ["plain HTTP", Buffer.from("GET / HTTP/1.1\r\n"), "other"],
])("on port 443, judges %s", (_name, bytes, kind) => {
  expect(openingOf(bytes, true).kind).toBe(kind);
});

test("on another port, a message whose length begins like TLS is left alone", () => {
  expect(openingOf(Buffer.from("1603000001000000", "hex"), false)).toEqual({ kind: "other" });
});
