import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { z } from "zod";
import { StoredJson } from "../../../src/common/fs/stored-json.js";
import { scratchFolder } from "../../support/scratch.js";

const format = (options) => new StoredJson({ version: 2, schema: z.object({ count: z.int() }), ...options });
const ADVICE = { what: "It cannot be read.", next: "Restore it." };

test.each([
  [{}, '{"version":2,"count":1}\n'],
  [{ versionKey: "v", finalNewline: false }, '{"v":2,"count":1}'],
  [{ indent: 2 }, '{\n  "version": 2,\n  "count": 1\n}\n'],
])("with %j it writes a private file that reads back", (options, text) => {
  const file = join(scratchFolder(), "new/store.json");
  format(options).write(file, { count: 1 });
  expect([readFileSync(file, "utf8"), statSync(file).mode & 0o777]).toEqual([text, 0o600]);
  expect(readdirSync(dirname(file))).toEqual(["store.json"]);
  expect(format(options).read(file)).toEqual({ count: 1 });
});

test("an earlier version is read by its migration", () => {
  const store = format({ migrations: { 1: z.object({ n: z.int() }).transform(({ n }) => ({ count: n })) } });
  const values = [1, 0, "1", "constructor"].map((version) => store.parse({ version, n: 4 }));
  expect(values).toEqual([{ count: 4 }, undefined, undefined, undefined]);
});

test("a missing file is not an error", () => {
  expect(format().read(join(scratchFolder(), "store.json"), ADVICE)).toBeUndefined();
});

const withText = (text) => (file) => writeFileSync(file, text);

test.each([
  ["empty", withText(""), "damaged"],
  ["null", withText("null"), "damaged"],
  ["of a newer version", withText('{"version":3,"count":1}'), "from a newer ptygate"],
  ["without a version", withText('{"count":1}'), "damaged"],
  ["of another shape", withText('{"version":2,"count":"1"}'), "damaged"],
  ["too large", withText('{"version":2,"count":1}'.padEnd(101)), "more than 100 bytes"],
  ["a directory", mkdirSync, "file"],
  ["a FIFO", (file) => execFileSync("mkfifo", [file]), "file"],
])("a file that is %s fails `read`, and counts as missing for `tryRead`", (_name, create, cause) => {
  const [store, file] = [format({ maxBytes: 100 }), join(scratchFolder(), "store.json")];
  create(file);
  expect(() => store.read(file)).toThrow(cause);
  const message = expect.stringMatching(`^It cannot be read\\..*${cause}.* Restore it\\.$`);
  expect(() => store.read(file, ADVICE)).toThrow(expect.objectContaining({ code: "bad_config", message }));
  expect(store.tryRead(file)).toBeUndefined();
});
