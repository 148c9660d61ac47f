import { chmodSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Provides `runFolder`, for fixtures that are costly to make and that no test changes. */
export default function setup(project) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "ptygate-run-")));
  chmodSync(folder, 0o755);
  project.provide("runFolder", folder);
  return () => rmSync(folder, { recursive: true, force: true });
}
