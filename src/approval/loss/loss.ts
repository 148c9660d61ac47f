import { plural } from "../../common/text/format.js";

/** What a command would destroy, as `approvals --json` prints it. */
export interface Loss {
  readonly kind: "files" | "changes" | "untracked";
  readonly files: number;
  /** The files whose current content is not in the last commit of a repository that survives. */
  readonly unrestorable: number;
  /** The numbers are exact. Otherwise `bound` says what they are. */
  readonly complete: boolean;
  /** `provisional`: exact now, but an earlier command in the line may change it. `unknown`: ignore the numbers. */
  readonly bound?: "lower" | "upper" | "provisional" | "unknown";
  /** A repository's `.git` is deleted too, and with it the history. */
  readonly repository?: boolean;
}

const NOTHING = { files: "no file is there now", changes: "no uncommitted change", untracked: "no untracked file" };
const UNKNOWN = {
  files: "could not count the files",
  changes: "could not count the uncommitted changes",
  untracked: "could not count the untracked files",
};
const PREFIXES = { lower: "at least ", upper: "up to ", provisional: "for now, " };

export function describeLoss({ kind, files, unrestorable, bound, repository }: Loss): string {
  if (bound === "unknown") return UNKNOWN[kind];
  if (files === 0) return NOTHING[kind];
  const prefix = bound ? PREFIXES[bound] : "";
  if (kind === "untracked") return prefix + plural(files, "untracked file");
  if (kind === "changes") return `${prefix}${plural(files, "file")} with uncommitted changes`;
  const all = prefix + plural(files, "file");
  const some = `${bound === "lower" || bound === "upper" ? prefix : ""}${unrestorable}`;
  if (repository) return `${all}, with git history; ${some} cannot be restored`;
  if (unrestorable === 0) return `${all}; ${bound === "lower" ? "could not count the uncommitted" : "all committed"}`;
  return `${all}; ${some} uncommitted`;
}
