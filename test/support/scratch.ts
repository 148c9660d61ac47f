import { chmodSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { inject } from "vitest";
import { onCleanup } from "./cleanup.js";

/** A throwaway folder that goes when the test ends. */
export function scratchFolder() {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "ptygate-test-")));
  onCleanup(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}

/** Makes a getter for a folder that `fill` fills once for each worker of the run. Tests only read it. */
export function cachedFolder(fill) {
  let filled;
  return () => {
    if (filled) return filled;
    const folder = mkdtempSync(join(inject("runFolder"), "fixture-"));
    chmodSync(folder, 0o755);
    fill(folder);
    filled = folder;
    return folder;
  };
}

export function writeFiles(folder, files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content, { mode: content.slice(0, 2) === "#!" ? 0o755 : 0o644 });
  }
}
