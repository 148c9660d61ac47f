import { BlockList } from "node:net";
import fc from "fast-check";
import { expect, test } from "vitest";
import { HostPatternError, hostMatcher, normalizedPattern, portsOf } from "../../../src/policy/network/host-pattern.js";
import { soakSize } from "../../support/soak.js";

const runs = { seed: 4410, numRuns: soakSize(300, 20_000) };

test.each([
  ["Example.COM.", "example.com"],
  ["*.Example.com.:443", "*.example.com:443"],
  ["bücher.test", "xn--bcher-kva.test"],
  ["*.BU\u0308CHER.test", "*.xn--bcher-kva.test"],
  ["db_1", "db_1"],
  ["1.example.com", "1.example.com"],
  ["LOCALHOST:3000", "localhost:3000"],
  ["127.0.0.1:3000", "localhost:3000"],
  ["127.8.9.1", "localhost"],
  ["127.0.0.0/8", "localhost"],
  ["[::1]:80", "localhost:80"],
  ["::1", "localhost"],
  ["::ffff:127.0.0.1", "localhost"],
  ["[::FFFF:c000:207]:22", "192.0.2.7:22"],
  ["2001:0DB8:0:0::0007", "2001:db8::7"],
  ["[2001:db8::7]", "2001:db8::7"],
  ["[2001:db8::7]:65535", "[2001:db8::7]:65535"],
  ["::ffff:10.0.0.0/104", "10.0.0.0/8"],
  ["192.0.2.7/32", "192.0.2.7"],
  ["FD00::/8", "fd00::/8"],
  ["0.0.0.0/0", "0.0.0.0/0"],
  ["::/0", "::/0"],
  ["*", "*"],
])("%s is written %s", (text, normal) => {
  expect(normalizedPattern(text)).toBe(normal);
});

test.each([
  ["in place of a URL", ["https://example.com", "ssh://example.com:22"]],
  ["no path", ["example.com/api", "example.com/", "example.com/24", "10.0.0/8", "10.0.0.0:80/8"]],
  ["no spaces", ["a.test b.test", " a.test", "a.test\n", "a.test,b.test", "a.test\u00a0"]],
  ["no user", ["git@example.com"]],
  ["no zone", ["fe80::1%eth0", "%61.test"]],
  ["one port", ["a.test:0", "a.test:70000", "a.test:", "a.test:http", "a.test:080", "a.test:1-9", "a.test:*"]],
  ["only at the start", ["*foo.com", "a.*.com", "example.*", "**.example.com", "*.*", "10.0.0.*"]],
  ["For subdomains", [".example.com"]],
  ["takes no port", ["*:443"]],
  ["prefix length", ["10.0.0.0/33", "10.0.0.0/", "10.0.0.0/08", "fd00::/129", "10.0.0.0/8:80", "10.0.0.0/255.0.0.0"]],
  ['Write "10.0.0.0/8"', ["10.0.0.1/8"]],
  ["four decimal", ["1.2.3", "0x7f.1", "2130706433", "010.0.0.1", "1.2.3.256", "1.2.3.4.", "*.0.0.1", "１.２.３.４"]],
  ['"localhost" for this machine', ["0.0.0.0", "[::]:80"]],
  ["IPv6 like", ["[example.com]:80", "[1.2.3.4]", "2001:db8:::1", "[::1", "a:1:2"]],
  ["one host name", ["a..test", "-a.test", "a.test?x", "a.test#x", "a\\b", "*.", ".", ":80", `${"a".repeat(64)}.test`]],
])("the fix says %j for %j", (fix, texts) => {
  for (const text of texts) expect(() => normalizedPattern(text), text).toThrow(fix);
});

test.each([
  ["example.com", ["example.com", "EXAMPLE.com."], ["www.example.com", "example.com.evil.test", "notexample.com"]],
  ["*.example.com", ["a.example.com", "a.b.example.com"], ["example.com", "aexample.com", "a.example.com.test"]],
  ["example.com:80", ["example.com"], ["example.com 81"]],
  ["*.example.com:81", ["a.example.com 81"], ["a.example.com"]],
  ["localhost:80", ["localhost", "127.0.0.2", "::1", "0.0.0.0"], ["localhost 81", "localhost.test", "128.0.0.1"]],
  ["10.0.0.0/8", ["10.0.0.0", "10.255.255.255", "::ffff:10.1.1.1"], ["11.0.0.0", "10.0.0.1.test", "::10.0.0.1"]],
  ["fe80::/10", ["fe80::1%eth0", "febf::1"], ["fec0::1"]],
  ["0.0.0.0/0", ["192.0.2.1"], ["2001:db8::1", "example.com", "localhost"]],
  ["::/0", ["2001:db8::1"], ["192.0.2.1"]],
  ["*", ["a.test", "192.0.2.1", "localhost"], []],
])("%s covers %j, and not %j", (pattern, covered, others) => {
  const covers = (text) => hostMatcher([pattern])({ host: text.split(" ")[0], port: Number(text.split(" ")[1] ?? 80) });
  expect([...covered, ...others].filter(covers)).toEqual(covered);
});

test("a pattern names one port, or covers all", () => {
  expect(["a.test:22", "[::1]:80", "a.test", "::1:80", "*"].map(portsOf)).toEqual([[22], [80], ...Array(3)]);
});

test("any text is refused with a fix, or has a normal form that is its own", () => {
  const piece = fc.constantFrom(..."a B 1 0x 10 255 ü ß 。 ＊ xn-- - _ . . * : :: [ ] / % 1.2.3.4 ffff".split(" "));
  const text = fc.oneof(
    fc.array(piece, { maxLength: 7 }).map((pieces) => pieces.join("")),
    fc.string({ unit: "binary" }),
    fc.ipV6(),
    fc.ipV4Extended(),
  );
  const check = (given) => {
    let normal;
    try {
      normal = normalizedPattern(given);
    } catch (error) {
      return expect(error).toBeInstanceOf(HostPatternError);
    }
    expect(normal).toMatch(/^[a-z\d_*.:/[\]-]+$/);
    expect(normalizedPattern(normal)).toBe(normal);
  };
  fc.assert(
    fc.property(text, (given) => void check(given)),
    runs,
  );
});

test("a list of names matches as a plain reading of each entry does", () => {
  const name = fc.array(fc.constantFrom("a", "b", "ab"), { minLength: 1, maxLength: 3 }).map((all) => all.join("."));
  const port = fc.constantFrom(22, 443);
  const entry = fc.record({ name, isWildcard: fc.boolean(), port: fc.option(port) });
  const agrees = (entries, destination) => {
    const patterns = entries.map((one) => `${one.isWildcard ? "*." : ""}${one.name}${one.port ? `:${one.port}` : ""}`);
    const covers = (one) =>
      (one.isWildcard ? destination.host.endsWith(`.${one.name}`) : destination.host === one.name) &&
      [null, destination.port].includes(one.port);
    return hostMatcher(patterns)(destination) === entries.some(covers);
  };
  fc.assert(fc.property(fc.array(entry), fc.record({ host: name, port }), agrees), runs);
});

test.each([
  ["ipv4", 32, (value) => [24n, 16n, 8n, 0n].map((shift) => (value >> shift) & 255n).join(".")],
  ["ipv6", 128, (value) => value.toString(16).match(/.{4}/g).join(":")],
])("an %s range matches as Node's BlockList does", (family, size, text) => {
  // The top bit is set, which keeps clear of loopback and the mapped addresses.
  const value = fc.bigInt(1n << BigInt(size - 1), (1n << BigInt(size)) - 1n);
  const agrees = (address, bits, flipped) => {
    const first = text((address >> BigInt(size - bits)) << BigInt(size - bits));
    const host = text(address ^ (1n << BigInt(flipped)));
    const list = new BlockList();
    list.addSubnet(first, bits, family);
    return hostMatcher([`${first}/${bits}`])({ host, port: 1 }) === list.check(host, family);
  };
  fc.assert(fc.property(value, fc.integer({ min: 1, max: size }), fc.nat(size - 2), agrees), runs);
});
