import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { linesOf, snapshotOf } from "./tree-snapshot.js";

/** Adds to a site or a project what its human does about undo. */
export function withUndo(where) {
  const { workspace, env, uid } = where;
  const cli = (...args) => where.cli(args, { cwd: workspace, env });
  return {
    ...where,
    /** Newest first, as each command's files. */
    listed: async () =>
      JSON.parse((await cli("changes", "--json")).stdout).map((change) => [change.command, ...linesOf(change)]),
    undo: (...args) => cli("undo", "--yes", ...args),
    sh: (script) => execFileSync("sh", ["-ec", script], { cwd: workspace, env, uid, gid: uid, stdio: "pipe" }),
    read: (path) => readFileSync(`${workspace}/${path}`, "utf8"),
    snapshot: () => snapshotOf(workspace),
  };
}
