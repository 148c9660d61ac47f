// The two ways to learn something from an installed program, outside any sandbox.
import { constants, createReadStream, mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { openRegularFile } from "../../common/fs/regular-files.js";
import { runChild } from "../../common/process/children.js";
import { waitAtMost } from "../../common/timers.js";
import type { InstalledProgram } from "./installed-programs.js";
import type { SettingsOwner } from "./user-files.js";

/** conda needs some seconds on a busy machine. */
const TIME_LIMIT_MS = 10_000;
const CHUNK_BYTES = 512 * 1024;
/** Longer than any text that is searched for. */
const OVERLAP_CHARS = 300;

/** No update check, download, plugin or hand-over to another version. */
const OFFLINE = {
  NPM_CONFIG_UPDATE_NOTIFIER: "false",
  NPM_CONFIG_OFFLINE: "true",
  COREPACK_ENABLE_NETWORK: "0",
  YARN_IGNORE_PATH: "1",
  YARN_ENABLE_NETWORK: "0",
  CONDA_NO_PLUGINS: "true",
  CONDA_OFFLINE: "true",
};

/**
 * What the program prints, or nothing if it fails. The agent can write the user's caches, from which programs load
 * code, so it gets an empty home and temporary folder. It runs in `/`, since it looks for a project in every parent.
 */
export async function askProgram(
  owner: SettingsOwner,
  program: InstalledProgram,
  args: readonly string[],
  node: string,
): Promise<string> {
  const folders = [dirname(node), dirname(program.path), "/usr/bin", "/bin"];
  const PATH = folders.filter((folder) => !owner.agentCanChange(folder)).join(delimiter);
  mkdirSync(owner.runFolder, { recursive: true, mode: 0o700 });
  const HOME = mkdtempSync(join(owner.runFolder, "empty-home-"));
  const env = { ...OFFLINE, PATH, HOME, TMPDIR: HOME, NPM_CONFIG_GLOBALCONFIG: join(HOME, "npmrc") };
  let printed = "";
  try {
    const run = runChild(program.path, args, { cwd: "/", env, timeout: TIME_LIMIT_MS }).then(({ output, code }) => {
      if (code === 0) printed = output;
    });
    // A child of the killed program may keep its output open.
    await waitAtMost(TIME_LIMIT_MS, run);
    return printed;
  } finally {
    rmSync(HOME, { recursive: true, force: true });
  }
}

/** The matches of `pattern` in a program's own file, one a line. It is read in pieces, as it may have 100 MB. */
export async function searchProgram(file: string, pattern: RegExp): Promise<string> {
  const fd = openRegularFile(file, constants.O_RDONLY);
  const found = new Set<string>();
  let text = "";
  for await (const chunk of createReadStream("", { fd, encoding: "latin1", highWaterMark: CHUNK_BYTES })) {
    text = text.slice(-OVERLAP_CHARS) + chunk;
    for (const [match] of text.matchAll(pattern)) found.add(match);
  }
  return [...found].join("\n");
}
