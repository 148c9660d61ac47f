import { spawnSync } from "node:child_process";
import { childStdio } from "../../common/process/children.js";
import { GIT_VARIABLES } from "../../common/process/safe-git.js";

/**
 * Only for `config`, `rev-parse` and listing remotes, which run nothing that a repository configures.
 * Without `home`, a setting with a `~` would make git fail. Undefined if it fails or is cut short.
 */
export function queryGitSync(cwd: string, home: string, words: string): string | undefined {
  const { status, stdout, error } = spawnSync("git", words.split(" "), {
    cwd,
    env: { ...GIT_VARIABLES, HOME: home },
    stdio: childStdio("ignore", "pipe", "ignore"),
    encoding: "utf8",
    timeout: 1000,
    killSignal: "SIGKILL",
  });
  return status === 0 && !error ? stdout : undefined;
}
