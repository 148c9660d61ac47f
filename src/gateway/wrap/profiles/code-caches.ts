// Terminals can write all of ~/.cache, and some clients load code from their folder in it.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { tryOrUndefined } from "../../../common/errors.js";
import type { Confinement } from "../../../sandbox/confinement.js";
import { entriesIn, realPathOf } from "../../../sandbox/disk.js";
import { agentProfiles } from "./profile-table.js";

/** Makes every client's folder read-only, and first makes one that is missing, since the agent could. */
export function protectCodeCaches({ zones, sandbox }: Confinement, home: string): void {
  const cache = realPathOf(join(home, ".cache"));
  if (!cache || zones.accessAt(cache) !== "write") return;
  const names = agentProfiles().flatMap(({ process }) => process.code_caches ?? []);
  if (sandbox.kind === "landlock" && zones.nearest(cache)[0] === cache) {
    // Landlock protects nothing in a writable folder. New caches go to the profile's own XDG_CACHE_HOME.
    const others = (entriesIn(cache) ?? []).filter((entry) => !names.includes(entry.name) && entry.isDirectory());
    const writable = others.map(({ name }) => join(cache, name)).filter((path) => zones.accessAt(path) === "write");
    zones.set(cache, { access: "read" });
    for (const path of writable) zones.allowWrite(path);
    return;
  }
  for (const path of names.map((name) => join(cache, name))) {
    tryOrUndefined(() => mkdirSync(path));
    zones.makeReadOnly(realPathOf(path) ?? path);
  }
}
