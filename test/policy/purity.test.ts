import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";

const SOURCE = join(import.meta.dirname, "../../src");

test("in shell/ and policy/, only host/ and load/ use the disk or start a program", () => {
  const impure = readdirSync(SOURCE, { recursive: true })
    .filter((file) => /^(shell|policy)\/.*\.ts$/.test(file))
    .filter((file) => /"node:(fs|child_process)|common\/fs\//.test(readFileSync(join(SOURCE, file), "utf8")));
  expect([...new Set(impure.map((file) => file.split("/", 2).join("/")))].sort()).toEqual([
    "policy/host",
    "policy/load",
  ]);
});
