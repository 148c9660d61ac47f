import fc from "fast-check";
import { expect, test } from "vitest";
import { answerQuery } from "../../src/network/proxy/stub-dns.js";
import { StubAddresses } from "../../src/network/stub-addresses.js";
import { damage, damaged, fuzz } from "./fuzzing.js";

const ADDRESS = "198.18.7.9";

function query(labels, type = 1, flags = 0x0100) {
  const name = labels.flatMap((label) => [label.length, ...Buffer.from(label, "latin1")]);
  return Buffer.from([0xab, 0xcd, flags >> 8, flags & 0xff, 0, 1, 0, 0, 0, 0, 0, 0, ...name, 0, 0, type, 0, 1]);
}

function answered(packet) {
  const names = [];
  const response = answerQuery(packet, (name) => names.push(name) && ADDRESS);
  const address = response?.readUInt16BE(6) ? response.subarray(-4).join(".") : undefined;
  return { response, names, address, code: response && response[3] & 0xf };
}

const label = fc.stringMatching(/^[a-hA-H_][a-z0-9_-]{0,40}$/);
const labels = fc.array(label, { maxLength: 4 }).map((all) => [...all, "test"]);

fuzz({
  "a host's name gets its address, and the question comes back as it was asked": [
    300,
    labels,
    (parts) => {
      const packet = query(parts);
      const { response, names, address } = answered(packet);
      expect([names, address]).toEqual([[parts.join(".").toLowerCase()], ADDRESS]);
      expect([response.subarray(0, 2), response.subarray(12, packet.length)]).toEqual([
        packet.subarray(0, 2),
        packet.subarray(12),
      ]);
    },
  ],
  "any packet gets at most a small response, and only a plain name is remembered": [
    2000,
    fc.oneof(
      fc.tuple(labels, damage).map(([parts, edits]) => damaged(query(parts), edits)),
      fc.uint8Array({ maxLength: 600, size: "max" }).map((bytes) => Buffer.from(bytes)),
    ),
    (packet) => {
      const { response, names } = answered(packet);
      expect(response?.length ?? 0).toBeLessThanOrEqual(Math.min(packet.length + 16, 512));
      for (const name of names) expect(name).toMatch(/^(?=.{1,253}$)[a-z0-9_-]+(\.[a-z0-9_-]+)*$/);
      if (response) expect(answered(response).response).toBeUndefined();
    },
  ],
});

test.each([
  ["AAAA", query(["a", "test"], 28), 0],
  ["TXT", query(["a", "test"], 16), 0],
  ["a label with a dot", query(["a.b", "test"]), 3],
  ["a name that is an address", query(["127", "1"]), 3],
  ["a name that is a hexadecimal address", query(["0x7f000001"]), 3],
  ["a reverse look-up", query(["1", "2", "0", "192", "in-addr", "arpa"], 12), 3],
  ["the root", query([]), 3],
  ["a name that is too long", query(Array(5).fill("a".repeat(63))), 1],
  ["a pointer to itself", Buffer.from([...query([]).subarray(0, 12), 0xc0, 12, 0, 1, 0, 1]), 1],
  ["an update", query(["a", "test"], 1, 0x2800), 4],
])("%s gets no address", (_name, packet, code) => {
  expect(answered(packet)).toMatchObject({ names: [], address: undefined, code });
});

test("a name under localhost is this machine", () => {
  expect(answered(query(["app", "localhost"]))).toMatchObject({ names: [], address: "127.0.0.1" });
});

test("no two names share an address, and the table stays bounded", () => {
  const table = new StubAddresses();
  const names = Array.from({ length: 20_000 }, (_, at) => `host${at}.test`);
  const addresses = names.map((name) => table.addressOf(name));
  expect(addresses.slice(-16_000).map((address) => table.nameOf(address))).toEqual(names.slice(-16_000));
  expect(new Set(addresses.map((address) => table.nameOf(address))).size).toBeLessThanOrEqual(16_385);
  expect(addresses.filter((address) => !/^198\.1[89]\.\d+\.\d+$/.test(address))).toEqual([]);
  expect(new StubAddresses().addressOf(names[0])).toBe(addresses[0]);
});
