import { join, resolve } from "node:path";
import { type GitIndex, indexIn } from "../../common/git/index-cache.js";
import { runChild } from "../../common/process/children.js";
import { GIT_OPTIONS, GIT_VARIABLES } from "../../common/process/safe-git.js";
import type { GitCommand } from "../../policy/git-command.js";
import { readTextOrEmpty } from "../../sandbox/disk.js";

const QUERY_TIMEOUT_MS = 10_000;
const LOCATING_VARIABLE = /^GIT_(?:DIR|WORK_TREE|COMMON_DIR|INDEX_FILE|CEILING_DIRECTORIES|\w+_PATHSPECS)$/;

type Variables = Readonly<Record<string, string>>;

/** None of these reads a work tree file, so none runs a filter, hook or other program that the repository configures. */
type Query =
  "rev-parse" | "rev-list" | "merge-base" | "for-each-ref" | "config" | "ls-files" | "diff-tree" | "diff-index";

/** Undefined if git fails. Throws if it times out. */
async function run(cwd: string, env: Variables, args: readonly string[], input = ""): Promise<string | undefined> {
  const options = { cwd, env: { ...env, ...GIT_VARIABLES }, timeout: QUERY_TIMEOUT_MS, input };
  const { output, code } = await runChild("git", [...GIT_OPTIONS, ...args], options);
  if (code === null) throw new Error("Git took too long to say which files the command would change.");
  return code === 0 ? output : undefined;
}

/** The repository that a held git command will work in, read from outside the sandbox. */
export class Repository {
  /** The commits and patches that the answers so far depend on. */
  readonly inputs: string[] = [];

  private constructor(
    private readonly command: GitCommand,
    private readonly env: Variables,
    readonly gitDir: string,
    readonly commonDir: string,
    /** Empty for a bare repository. */
    readonly top: string,
  ) {}

  static async of(command: GitCommand, variables: Variables, home: string): Promise<Repository | undefined> {
    const locating = Object.entries(variables).filter(([name]) => LOCATING_VARIABLE.test(name));
    const env = { ...Object.fromEntries(locating), HOME: home };
    const ask = (...more: string[]): Promise<string | undefined> =>
      run(command.cwd, env, [...command.location, "rev-parse", "--path-format=absolute", ...more]);
    const directories = ["--git-dir", "--git-common-dir"];
    const [gitDir, commonDir, top = ""] =
      ((await ask(...directories, "--show-toplevel")) ?? (await ask(...directories)))?.split("\n") ?? [];
    return gitDir && commonDir ? new Repository(command, env, gitDir, commonDir, top) : undefined;
  }

  /** Runs in the command's directory, and resolves paths as the command does. */
  query(args: readonly [Query, ...string[]], input?: string): Promise<string | undefined> {
    return run(this.command.cwd, this.env, [...this.command.location, ...args], input);
  }

  /** Takes and returns paths relative to the top of the work tree. */
  async queryPaths(args: readonly [Query, ...string[]], paths: readonly string[], input?: string): Promise<string[]> {
    if (paths.length === 0) return [];
    const { GIT_INDEX_FILE, HOME = "" } = this.env;
    const env = { HOME, GIT_DIR: this.gitDir, GIT_WORK_TREE: this.top, ...(GIT_INDEX_FILE && { GIT_INDEX_FILE }) };
    const output = await run(this.top, env, ["--literal-pathspecs", ...args, "-z", "--", ...paths], input);
    return output?.split("\0").filter(Boolean) ?? [];
  }

  index(): GitIndex | undefined {
    const { GIT_INDEX_FILE } = this.env;
    return indexIn(this.gitDir, GIT_INDEX_FILE ? resolve(this.top, GIT_INDEX_FILE) : undefined);
  }

  /** The object id of a revision that the command names. */
  async resolve(revision: string | undefined): Promise<string | undefined> {
    if (revision === undefined) return undefined;
    const [left, right] = revision.split("...");
    const found =
      right === undefined
        ? await this.query(["rev-parse", "-q", "--verify", "--end-of-options", revision === "-" ? "@{-1}" : revision])
        : await this.query(["merge-base", "--", left || "HEAD", right || "HEAD"]);
    const id = /^\w+$/.exec(found?.trim() ?? "")?.[0];
    if (id) this.inputs.push(id);
    return id;
  }

  async mergeBase(one: string, other: string): Promise<string | undefined> {
    return (await this.query(["merge-base", one, other]))?.trim();
  }

  async isEnabled(setting: string): Promise<boolean> {
    const given = this.command.settings.filter((one) => one.toLowerCase().split("=")[0] === setting.toLowerCase());
    const value = given.at(-1) ?? (await this.query(["config", "--get", setting]))?.trim();
    return value !== undefined && !/(?:^|=)(?:false|no|off|0)$/i.test(value);
  }

  /** A file in which git keeps the state of a rebase, merge or similar operation. Empty if there is none. */
  state(name: string): string {
    return readTextOrEmpty(join(this.gitDir, name)).trim();
  }
}
