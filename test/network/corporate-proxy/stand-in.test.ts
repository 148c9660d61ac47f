import { buffer } from "node:stream/consumers";
import { setImmediate as nextTurn } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseProxyUrl } from "../../../src/network/corporate-proxy/proxy-server.js";
import { socketPair } from "../../../src/network/corporate-proxy/socket-pair.js";
import { answerAsProxy, targetOf } from "../../../src/network/corporate-proxy/stand-in.js";

const RUNS = { seed: 1, numRuns: 200 };

test.each([
  ["A.test.:443", "a.test"],
  ["0x7f.1:443", "localhost"],
  ["2852039166:443", "169.254.169.254"],
  ["[::1]:443", "localhost"],
  ["[2001:DB8:0::1]:443", "2001:db8::1"],
  ["a.test", undefined],
  ["a.test:0", undefined],
  ["a.test:65536", undefined],
  ["a.test@b.test:443", undefined],
  ["a.test\r\nHost:443", undefined],
  [`${"a.".repeat(200)}test:443`, undefined],
])("the target %j is judged as %s", (authority, host) => {
  expect(targetOf(authority)?.host).toBe(host);
});

/** Sends `bytes` in pieces that end at `cuts`. Each target is allowed, and gets the rest of the bytes. */
async function send(bytes, cuts) {
  const [program, inside] = socketPair();
  const targets = [];
  let tunnelled;
  const open = async (target) => {
    targets.push(target);
    return (end) => {
      tunnelled = buffer(end.end()).catch(() => undefined);
    };
  };
  answerAsProxy(inside, { server: parseProxyUrl("proxy.test", ""), open, explain: async () => {} });
  const closed = new Promise((resolve) => program.resume().once("close", resolve));
  const ends = [...cuts.map((cut) => cut % (bytes.length + 1)).sort((a, b) => a - b), bytes.length];
  for (const [at, end] of ends.entries()) {
    program.write(bytes.subarray(ends[at - 1] ?? 0, end));
    await nextTurn();
  }
  program.end();
  await closed;
  return { targets, rest: await tunnelled };
}

const cuts = fc.array(fc.nat(300), { maxLength: 6 });
const sized = (text) => [text.length, ...Buffer.from(text)];
const socks = (host, port, hasLogin) =>
  Buffer.from([
    ...(hasLogin ? [5, 2, 0, 2, 1, ...sized("me"), ...sized("")] : [5, 1, 0]),
    ...[5, 1, 0, 3, ...sized(host), port >> 8, port & 0xff],
  ]);
const connect = (host, port) => Buffer.from(`CONNECT ${host}:${port} HTTP/1.1\r\nHost: other.test\r\n\r\n`);
const request = fc.record({
  encode: fc.constantFrom(socks, connect),
  host: fc.stringMatching(/^[a-w]{1,20}\.test$/),
  port: fc.integer({ min: 1, max: 65_535 }),
  hasLogin: fc.boolean(),
});

test("any split of a request gives its target, and the bytes after it unchanged", () =>
  fc.assert(
    fc.asyncProperty(request, fc.uint8Array(), cuts, async ({ encode, host, port, hasLogin }, early, at) => {
      const sent = await send(Buffer.concat([encode(host, port, hasLogin), early]), at);
      expect(sent).toEqual({ targets: [{ host, port }], rest: Buffer.from(early) });
    }),
    RUNS,
  ));

test("a damaged request ends its connection, and yields no target that the judge could not read", () =>
  fc.assert(
    fc.asyncProperty(request, fc.array(fc.tuple(fc.nat(), fc.nat(255))), cuts, async (given, changes, at) => {
      const bytes = given.encode(given.host, given.port, given.hasLogin);
      for (const [index, byte] of changes.slice(0, 3)) bytes[index % bytes.length] = byte;
      for (const { host } of (await send(bytes, at)).targets) expect(host).toMatch(/^[a-z\d_.:-]{1,253}$/);
    }),
    RUNS,
  ));
