import { expect, test } from "vitest";
import { StubAddresses } from "../../src/network/stub-addresses.js";

const numberOf = (address) => address.split(".").reduce((sum, part) => sum * 256 + Number(part), 0);
const firstChoice = (name) => numberOf(new StubAddresses().addressOf(name));

test("names that are chosen to collide do not make a look-up walk the whole table", () => {
  const names = Array.from({ length: 240_000 }, (_, at) => `n${at}.test`);
  const crowded = names.filter((name) => firstChoice(name) < numberOf("198.18.1.0"));
  const table = new StubAddresses();
  const walks = crowded.map((name) => {
    const address = table.addressOf(name);
    expect(table.nameOf(address)).toBe(name);
    return numberOf(address) - firstChoice(name);
  });
  expect(walks.length).toBeGreaterThan(400);
  expect(Math.max(...walks)).toBeLessThan(70);
});
