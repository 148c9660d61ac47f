import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { NATIVE_TARGETS } from "../../fuzz/native.js";
import { ROOT } from "../support/daemon/site.js";
import { lacks } from "../support/programs.js";
import { scratchFolder } from "../support/scratch.js";

// Only `npm run fuzz` runs them, so a change to the supervisor could otherwise break them unnoticed.
test.skipIf(process.platform !== "linux" || lacks("cc")).each(NATIVE_TARGETS)(
  "the target %s compiles and links",
  (target) => {
    const flags = ["-std=c11", "-shared", "-fPIC", "-Wl,--no-undefined", "-Isrc/sandbox/native"];
    const args = [...flags, `fuzz/${target}.c`, "-o", join(scratchFolder(), target)];
    const { status, stderr } = spawnSync("cc", args, { cwd: ROOT, encoding: "utf8" });
    expect(status, stderr).toBe(0);
  },
);
