import { cpSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { scratchFolder } from "../scratch.js";
import { ROOT } from "./site.js";

/** A second installation of this build, which a test may change or delete. */
export function packageCopy() {
  const folder = join(scratchFolder(), "ptygate");
  for (const name of ["dist", "policies", "package.json"])
    cpSync(join(ROOT, name), join(folder, name), { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"));
  return folder;
}
