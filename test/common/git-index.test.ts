import { execFileSync } from "node:child_process";
import { statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { blobHash, parseIndexListing } from "../../src/common/git-index.js";
import { scratchFolder, writeFiles } from "../support/scratch.js";

test.each([
  ["sha1", [], undefined],
  ["sha256", ["-v"], "H"],
])("in a %s repository, ls-files %j gives each file's blob id and stat cache", (format, options, tag) => {
  const cwd = scratchFolder();
  const git = (...args) => execFileSync("git", args, { cwd, env: { PATH: process.env.PATH }, encoding: "utf8" });
  const files = { "a.txt": "one\n", "odd\t100644 name\n": "other\n" };
  writeFiles(cwd, files);
  git("init", "-q", `--object-format=${format}`);
  git("add", "-A");
  const entries = [...parseIndexListing(git("ls-files", ...options, "--stage", "--debug", "-z"))];
  expect(entries.map(({ path }) => path)).toEqual(Object.keys(files));
  for (const entry of entries) {
    const { size, mtimeNs } = statSync(join(cwd, entry.path), { bigint: true });
    expect(entry).toMatchObject({ tag, mode: "100644", stage: "0", flags: "0", size: `${size}` });
    expect(BigInt(entry.mtime) * 1_000_000_000n + BigInt(entry.mtimeNs)).toBe(mtimeNs);
    expect(blobHash(entry.blob, Number(size)).update(files[entry.path]).digest("hex")).toBe(entry.blob);
  }
});
