import { type FileChange, type FileVersion, isDirectory, isSameFile } from "../file-version.js";
import type { Store } from "../store/store.js";
import { parentOf } from "../working-directory.js";
import type { SelectedChanges } from "./selection.js";

const ROOT = 0;
const ACCESS = { search: 1, change: 3 };
const STICKY = 0o1000;

const isForeign = (version: FileVersion | undefined): boolean => version !== undefined && version.uid !== ROOT;

/**
 * What root may do to files without its capabilities, as in the sandbox. Root's tracker has them, and an agent could
 * otherwise rename another user's file or directory to where an undo would open it, fill it or copy it.
 */
export class SandboxRights {
  readonly #groups = [process.getegid?.(), ...(process.getgroups?.() ?? [])];
  readonly #isReachable = new Map<string, boolean>();

  constructor(
    private readonly store: Store,
    private readonly selected: SelectedChanges,
  ) {}

  allows({ path, before, after }: FileChange): boolean {
    const touchesForeign = isForeign(before) || isForeign(after);
    const mayChange = (directory: FileVersion | undefined): boolean => this.#grants(directory, ACCESS.change);
    const parent = parentOf(path);
    if (!this.#reaches(parent)) return false;
    if (isSameFile(before, after)) return !touchesForeign;
    const parents = this.#versionsOf(parent);
    const isKeptBySticky = touchesForeign && parents.some((version) => isForeign(version) && version.mode & STICKY);
    return !isKeptBySticky && [...parents, before, after].every(mayChange);
  }

  #reaches(directory: string): boolean {
    if (directory.length < this.store.settings.workspace.length) return true;
    const isReachable =
      this.#isReachable.get(directory) ??
      (this.#versionsOf(directory).every((version) => this.#grants(version, ACCESS.search)) &&
        this.#reaches(parentOf(directory)));
    this.#isReachable.set(directory, isReachable);
    return isReachable;
  }

  /** The earlier ones count too, since a file must not come back outside the directory that protected it. */
  #versionsOf(directory: string): FileVersion[] {
    const { histories, unselected } = this.selected;
    const history = histories.get(directory) ?? unselected.get(directory) ?? [];
    return [this.store.index.at(directory), ...history.flatMap(({ before, after }) => [before, after])].flatMap(
      (version) => version ?? [],
    );
  }

  /** True of anything but another user's directory. An owner can always change the mode. */
  #grants(version: FileVersion | undefined, access: number): boolean {
    if (!version || !isDirectory(version) || !isForeign(version)) return true;
    return ((version.mode >> (this.#groups.includes(version.gid) ? 3 : 0)) & access) === access;
  }
}
