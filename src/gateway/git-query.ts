import { spawnSync } from "node:child_process";
import { childStdio } from "../common/children.js";
import { systemCodeOf } from "../common/errors.js";
import { GIT_VARIABLES } from "../common/git.js";

/** Only for `config`, `rev-parse` and listing remotes, which run nothing that a repository configures. Undefined if git was cut short. */
export function git(cwd: string, ...args: string[]): string | undefined {
  const { status, stdout, error } = spawnSync("git", args, {
    cwd,
    env: GIT_VARIABLES,
    stdio: childStdio("ignore", "pipe", "ignore"),
    encoding: "utf8",
    timeout: 1000,
    killSignal: "SIGKILL",
  });
  if (error && systemCodeOf(error) !== "ENOENT") return undefined;
  return status === 0 ? stdout : "";
}
