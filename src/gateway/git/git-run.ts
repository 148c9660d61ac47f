import type { GitArguments } from "../../policy/git-command.js";
import type { Files, ProtectedFiles } from "./protected-files.js";
import type { Repository } from "./repository.js";

/** A held git command, as a prediction sees it. */
export interface GitRun {
  readonly args: GitArguments;
  readonly cwd: string;
  readonly files: ProtectedFiles;
  readonly repository: Repository;
  read(path: string): Promise<string | undefined>;
}

export interface Subcommand {
  /** The options that take a value. */
  readonly values?: readonly string[];
  /** It changes no file, so only hidden files matter. */
  readonly onlyReads?: boolean;
  predict(run: GitRun): Promise<Files>;
}

export const MESSAGE_OPTIONS = ["-m", "--message", "-F", "--file", "--cleanup"];

/** Undefined means every path. */
export const pathspecsOf = ({ args }: GitRun, operands = args.operands): Files | undefined =>
  args.has("--pathspec-from-file") ? undefined : [...operands, ...(args.paths ?? [])];
