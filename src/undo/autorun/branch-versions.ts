import { spawnSync } from "node:child_process";
import { GIT_OPTIONS, GIT_VARIABLES } from "../../common/process/safe-git.js";
import { versionKey } from "./accepted-state.js";
import { MAX_ITEM_BYTES } from "./disk-view.js";
import { itemOf } from "./item.js";
import { catalog } from "./roles.js";

/** The first command waits for this, and each branch costs a run of git. */
const MAX_BRANCHES = 10;
const MAX_FILES = 500;
const TIMEOUT_MS = 500;

/** The `versionKey`s of the listed files on the user's local branches. Only for a time when no agent has run yet. */
export function branchVersions(tree: string): string[] {
  const git = (args: string[], input = ""): Buffer =>
    spawnSync("git", [...GIT_OPTIONS, ...args], {
      cwd: tree,
      env: GIT_VARIABLES,
      input,
      timeout: TIMEOUT_MS,
      killSignal: "SIGKILL",
      maxBuffer: 16 * MAX_ITEM_BYTES,
    }).stdout ?? Buffer.of();
  const newest = ["--sort=-committerdate", `--count=${MAX_BRANCHES}`, "--format=%(objectname)", "refs/heads"];
  const tips = new Set(`${git(["for-each-ref", ...newest])}`.match(/\w+/g));
  if (tips.size < 2) return [];
  const listed = [...tips].flatMap((tip) => `${git(["ls-tree", "-rz", tip, "--", ...catalog().topNames])}`.split("\0"));
  const files = [...new Set(listed)]
    .map((line) => /^100(\d+) blob (\w+)\t(.+)$/s.exec(line))
    .filter((found) => found !== null)
    .slice(0, MAX_FILES);
  let rest = git(["cat-file", "--batch=%(objectsize)"], files.map(([, , id]) => `${id}\n`).join(""));
  return files.flatMap(([, mode = "", , name = ""]) => {
    const start = rest.indexOf("\n") + 1;
    const size = Number(rest.toString("latin1", 0, start));
    const content = rest.subarray(start, start + (size || 0));
    rest = rest.subarray(Number.isNaN(size) ? start : start + size + 1);
    return start > 0 && content.length === size
      ? versionKey(`${tree}/${name}`, itemOf("file", Number.parseInt(mode, 8), content))
      : [];
  });
}
