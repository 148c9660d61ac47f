import { appendFileSync, readFileSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { MAX_INDEX_BYTES } from "../../../src/common/git/index-cache.js";
import { ProtectedFiles } from "../../../src/gateway/git/protected-files.js";
import { Repository } from "../../../src/gateway/git/repository.js";
import { parseGitCommand } from "../../../src/policy/git-command.js";
import { committedRepository } from "../../support/git-repository.js";
import { lacks } from "../../support/programs.js";
import { writeFiles } from "../../support/scratch.js";

/** Git passes over an extension that it does not know. The padding is a hole, and ends in a checksum of zeros. */
function pad(index) {
  const header = Buffer.from("PADS\0\0\0\0");
  header.writeUInt32BE(MAX_INDEX_BYTES, 4);
  writeFileSync(index, readFileSync(index).subarray(0, -20));
  appendFileSync(index, header);
  truncateSync(index, statSync(index).size + MAX_INDEX_BYTES + 20);
}

describe.skipIf(lacks("git"))("the protected files that may be modified", () => {
  test.each([
    ["intact", () => {}, ["locked/edited", "secret/key"], ["secret/key"]],
    ["too large", pad, ["locked/edited", "locked/kept", "secret/key"], ["secret/key"]],
    ["damaged", (index) => writeFileSync(index, "damaged"), ["locked", "secret"], ["secret"]],
  ])("under an index that is %s", async (_, spoil, modified, hidden) => {
    const { root } = committedRepository({ "locked/edited": "1", "locked/kept": "1", "secret/key": "1", free: "1" });
    writeFiles(root, { "locked/edited": "22", free: "22" });
    spoil(join(root, ".git/index"));
    const repository = await Repository.of(parseGitCommand(["git", "stash"], root), {}, root);
    const files = new ProtectedFiles(repository, ["locked", "secret"], ["secret"]);
    expect(await files.modified()).toEqual(modified);
    expect(await files.stale()).toEqual(modified);
    expect(await files.hidden()).toEqual(hidden);
  });
});
