// The sandboxes' scratch folders lie outside a throwaway state folder, and outlive its daemon.
import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";

/** Those that a state folder records. */
export function scratchOf(state) {
  const records = join(state, "scratch");
  const names = existsSync(records) ? readdirSync(records).filter((name) => name.endsWith(".json")) : [];
  return names.map((name) => JSON.parse(readFileSync(join(records, name), "utf8")));
}

export function removeScratchOf(state) {
  for (const { folder } of scratchOf(state))
    if (basename(folder).startsWith("ptygate-scratch-")) spawnSync("rm", ["-rf", folder]);
}
