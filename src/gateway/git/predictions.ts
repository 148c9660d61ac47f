// Predicts which protected files a git command would write, remove or record wrongly, before it starts.
// `pull`, `bisect` and `submodule` start git again for that part of their work, and that run is reviewed separately.
import { type GitCommand, parseGitArguments } from "../../policy/git-command.js";
import type { GitRun } from "./git-run.js";
import { MERGE_SUBCOMMANDS } from "./merge-subcommands.js";
import type { Files, ProtectedFiles } from "./protected-files.js";
import { WORK_TREE_SUBCOMMANDS } from "./work-tree-subcommands.js";

const SUBCOMMANDS = new Map(Object.entries({ ...WORK_TREE_SUBCOMMANDS, ...MERGE_SUBCOMMANDS }));

/** How a subcommand uses the files of the work tree, if that can matter. */
export function workTreeUseOf({ subcommand }: GitCommand): "reads" | "writes" | undefined {
  const known = SUBCOMMANDS.get(subcommand);
  return known && (known.onlyReads ? "reads" : "writes");
}

/** May also list files that are not protected. */
export async function predictChanges(command: GitCommand, files: ProtectedFiles, read: GitRun["read"]): Promise<Files> {
  const known = SUBCOMMANDS.get(command.subcommand);
  const args = parseGitArguments(command.args, known?.values ?? []);
  if (!known || args.has("-h", "--help")) return [];
  return known.predict({ args, cwd: command.cwd, files, repository: files.repository, read });
}
