import { resolve } from "node:path";
import { indexIn } from "../../common/git/index-cache.js";
import type { Environment } from "../../common/locations.js";
import { GIT_OPTIONS, GIT_VARIABLES } from "../../common/process/safe-git.js";
import { pathIn } from "../../undo/working-directory.js";
import { StagedFiles, type Tree } from "./staged-files.js";
import type { Tally } from "./tally.js";

const DIFF_ENTRY = /:\d+ \d+ (\w+) \w+ (\w)\0([^\0]*)\0/g;
const STAGE_ENTRY = /(\d+) (\w+) \d\t([^\0]*)\0/g;
const TREE_ENTRY = /\d+ \w+ (\w+)\t([^\0]*)\0/g;

/** A work tree, read without `git status` or `git diff`, which would run filters that an agent can configure. */
export class WorkTree {
  private constructor(
    readonly tally: Tally,
    private readonly env: Environment,
    readonly root: string,
    readonly objectDirectory: string,
    private readonly gitDirectory: string,
  ) {}

  /** The work tree that contains `directory`. Undefined if there is none, or git cannot read it. */
  static async at(directory: string, tally: Tally, home?: string): Promise<WorkTree | undefined> {
    const env = { ...GIT_VARIABLES, HOME: home };
    const query = "rev-parse --show-toplevel --absolute-git-dir --git-path objects".split(" ");
    const lines = (await tally.output("git", [...GIT_OPTIONS, ...query], directory, env))?.split("\n");
    const [root, gitDir, objects] = lines?.length === 4 ? lines : [];
    if (!root || !gitDir || !objects) return undefined;
    // With `core.worktree`, git would not find the repository again from its root.
    const pinned = { ...env, GIT_DIR: gitDir, GIT_WORK_TREE: root };
    return new WorkTree(tally, pinned, root, resolve(directory, objects), gitDir);
  }

  get indexFile(): string {
    return `${this.gitDirectory}/index`;
  }

  /** Undefined if it fails. */
  git(args: readonly string[], cwd: string = this.root): Promise<string | undefined> {
    return this.tally.output("git", [...GIT_OPTIONS, ...args], cwd, this.env);
  }

  /** Undefined if `revision` does not name a tree. */
  async tree(revision: string): Promise<Tree | undefined> {
    const listed = await this.git(["ls-tree", "-r", "-z", "--", revision]);
    if (listed === undefined) return undefined;
    const tree = new Map<string, string>();
    for (const [, blob = "", name = ""] of listed.matchAll(TREE_ENTRY)) {
      tree.set(pathIn(this.root, name), blob);
      await this.tally.yieldIfDue();
    }
    return tree;
  }

  /** Undefined if it cannot be read. `directory` narrows it, and is relative to the root. */
  async index(directory = "."): Promise<StagedFiles | undefined> {
    const list = (...args: string[]): Promise<string | undefined> =>
      this.git(["--literal-pathspecs", ...args, "-z", "--", directory]);
    const index = indexIn(this.gitDirectory);
    if (!index) return undefined;
    // This fails if there is no commit yet.
    const staged = await list("diff-index", "--cached", "--no-renames", "--ignore-submodules=none", "HEAD");
    const files = new StagedFiles(this.root, index, staged !== undefined);
    for (const [, blob = "", status, name = ""] of staged?.matchAll(DIFF_ENTRY) ?? []) {
      const path = pathIn(this.root, name);
      if (status === "D") files.removed.set(path, blob);
      else files.differing.set(path, /^0+$/.test(blob) ? undefined : blob);
      await this.tally.yieldIfDue();
    }
    if (!index.file?.isSparse) return files;
    const expanded = await list("ls-files", "--stage");
    if (expanded === undefined) return undefined;
    for (const [, mode = "", blob = "", name = ""] of expanded.matchAll(STAGE_ENTRY)) {
      files.addSparse(pathIn(this.root, name), blob, Number.parseInt(mode, 8));
      await this.tally.yieldIfDue();
    }
    return files;
  }
}
