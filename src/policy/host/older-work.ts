import { lstatSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { tryOrUndefined } from "../../common/errors.js";
import { directoryEntries } from "../../common/fs/directory-entries.js";
import { impersonatedAccount } from "../../common/impersonation.js";
import { runChild } from "../../common/process/children.js";
import { GIT_OPTIONS, GIT_VARIABLES } from "../../common/process/safe-git.js";
import { MAX_OLDER_WORK_ENTRIES } from "../../shell/limits.js";
import { isNamedLikeOutput } from "../tables/tables.js";

const GIT_TIMEOUT_MS = 3000;
/** How long git's answer for a directory is cached, so that a loop over `lib/*` does not run git for each program. */
const CACHE_MS = 200;

let lastAnswer: { uid: number | undefined; directory: string; isIgnored: boolean; until: number } | undefined;

const exists = (path: string): boolean => lstatSync(path, { throwIfNoEntry: false }) !== undefined;

async function listsNothing(cwd: string, args: readonly string[], input?: string): Promise<boolean> {
  const options = { cwd, input, env: GIT_VARIABLES, timeout: GIT_TIMEOUT_MS };
  const { output, code } = await runChild("git", [...GIT_OPTIONS, ...args, "-z"], options);
  // check-ignore exits with 1 if it finds nothing. Failure is 128.
  return output === "" && (code === 0 || code === 1);
}

/** Whether git ignores everything in `directory`, for a reason other than that its parent is ignored. */
async function isIgnored(directory: string): Promise<boolean> {
  if (!(await listsNothing(directory, ["ls-files", "--cached", "--others", "--exclude-standard"]))) return false;
  const above = dirname(directory);
  return exists(join(above, ".git")) || listsNothing(above, ["check-ignore", "--stdin"], ".\0");
}

/** The directories from `path` up to its repository that are named like build output. */
function namedLikeOutput(path: string): string[] {
  const named: string[] = [];
  const start = lstatSync(path).isDirectory() ? path : dirname(path);
  for (let directory = start; !exists(join(directory, ".git")); directory = dirname(directory)) {
    if (directory === "/") return [];
    if (isNamedLikeOutput(basename(directory))) named.push(directory);
  }
  return named;
}

/**
 * Finds work that is older than a command, for the verdict on one program. The judge cannot wait for git, so a directory
 * counts as work until `askGit` has found that it is ignored.
 */
export class OlderWork {
  readonly #ignored = new Map<string, boolean>();
  readonly #unasked = new Set<string>();

  constructor(private readonly sinceNs: bigint) {}

  /** Whether `path` is or contains a file, other than build output, that was created before the command. True when in doubt. */
  isIn(path: string): boolean {
    // The name was not UTF-8, so it cannot be looked up.
    if (path.includes("\uFFFD")) return true;
    let entries = 0;
    const visit = (entry: string): boolean => {
      const stats = lstatSync(entry, { bigint: true, throwIfNoEntry: entry !== path });
      if (!stats?.isDirectory()) return stats !== undefined && stats.birthtimeNs < this.sinceNs;
      for (const { name } of directoryEntries(entry))
        if (++entries > MAX_OLDER_WORK_ENTRIES || visit(join(entry, name))) return true;
      return false;
    };
    return tryOrUndefined(() => visit(path) && !this.#isBuildOutput(path)) ?? true;
  }

  /** Undefined if every answer so far was final. Otherwise the program must be judged again when this resolves. */
  askGit(): Promise<void> | undefined {
    return this.#unasked.size > 0 ? this.#ask() : undefined;
  }

  async #ask(): Promise<void> {
    const uid = impersonatedAccount()?.uid;
    for (const directory of this.#unasked) {
      let answer = lastAnswer;
      if (answer?.directory !== directory || answer.uid !== uid || performance.now() > answer.until) {
        const found = await isIgnored(directory).catch(() => false);
        answer = { uid, directory, isIgnored: found, until: performance.now() + CACHE_MS };
        lastAnswer = answer;
      }
      this.#ignored.set(directory, answer.isIgnored);
    }
    this.#unasked.clear();
  }

  /** A name such as `lib` or `bin` alone is often source, and an ignored directory often data. Both together mean build output. */
  #isBuildOutput(path: string): boolean {
    const named = namedLikeOutput(path);
    if (named.some((directory) => this.#ignored.get(directory))) return true;
    for (const directory of named) if (!this.#ignored.has(directory)) this.#unasked.add(directory);
    return false;
  }
}
