import { constants } from "node:fs";
import { digestOf } from "../../common/digests.js";
import { tryOrUndefined } from "../../common/errors.js";
import {
  changeKindOf,
  type FileChange,
  type FileVersion,
  hasSameContent,
  isDirectory,
  isSameFile,
  typeOf,
  unsavedReasonOf,
} from "../file-version.js";
import { gitDirectoryAround, isUnderObjects } from "../git-paths.js";
import { summaryOf } from "../history.js";
import { isIndexRefresh } from "../index-refresh.js";
import type { SkipReason, UndoPlan, UndoSelection } from "../protocol.js";
import type { Store } from "../store/store.js";
import { namesHere, parentOf, pathIn, relativeTo, tryEnter } from "../working-directory.js";
import type { RestoreStep } from "./restore.js";
import { SandboxRights } from "./sandbox-rights.js";
import type { SelectedChanges } from "./selection.js";

interface Step extends RestoreStep {
  readonly forced?: SkipReason | undefined;
}

const identityOf = ({ ino, size, mtimeMs }: FileVersion): string => `${ino} ${size} ${mtimeMs}`;

const replacesContent = ({ before, after }: Step): boolean => !isSameFile(before, after);

/** Works out what an undo does to each path, from the index and the selected changes. It changes nothing. */
export class UndoPlanner {
  readonly #force: boolean;
  readonly #steps = new Map<string, Step>();
  readonly #skipped = new Map<string, SkipReason>();
  readonly #gitDirectoryOf = (path: string): string | undefined =>
    gitDirectoryAround(path, this.store.settings.workspace);

  constructor(
    private readonly store: Store,
    private readonly selected: SelectedChanges,
    { force = false, isSandboxed }: UndoSelection,
  ) {
    this.#force = force;
    for (const [path, history] of selected.histories) this.#rewind(path, history);
    const rights = isSandboxed && process.geteuid?.() === 0 ? new SandboxRights(store, selected) : undefined;
    for (const step of this.#steps.values()) if (rights?.allows(step) === false) this.#skip(step.path, "foreign");
    this.#findMoves();
    for (const step of this.#steps.values()) this.#checkContents(step);
    this.#keepNeededObjects();
    for (const step of this.steps) if (step.after && !this.#hasParent(step.path)) this.#skip(step.path, "blocked");
    for (const step of this.steps.reverse())
      if (isDirectory(step.before) && !isDirectory(step.after)) this.#empty(step);
  }

  /** Parents first. Each goes from what is there now to what is restored. */
  get steps(): Step[] {
    return [...this.#steps.values()].sort((one, other) => (one.path < other.path ? -1 : 1));
  }

  get plan(): UndoPlan {
    const relative = (path: string): string => relativeTo(this.store.settings.workspace, path);
    const { steps } = this;
    return {
      changes: this.selected.records.map(summaryOf),
      steps: steps.map((step) => ({
        path: relative(step.path),
        change: changeKindOf(step) ?? "modified",
        isDirectory: isDirectory(step.after ?? step.before),
        forced: step.forced,
      })),
      skipped: [...this.#skipped].sort().map(([path, reason]) => ({ path: relative(path), reason })),
      digest: digestOf(steps.map(({ path, after, forced }) => [path, after?.mode, after?.id, forced])),
    };
  }

  /** Follows a path's history back, for as long as each change starts where the one before it ended. */
  #rewind(path: string, history: readonly FileChange[]): void {
    const now = this.store.index.at(path);
    let target: FileVersion | undefined = now;
    let isEdited = false;
    for (const { before, after } of history) {
      // A chmod or chown is taken back on the present content too, but not on a file of someone else's.
      const isOwnersFile = (one: FileVersion): boolean =>
        [before?.uid, after?.uid, process.geteuid?.()].includes(one.uid);
      const edited: FileVersion | undefined =
        isSameFile(before, after) && target && after && typeOf(target) === typeOf(after) && isOwnersFile(target)
          ? target
          : undefined;
      const isAt = (version: FileVersion | undefined): boolean =>
        edited ? edited.mode === version?.mode : this.#isSame(path, target, version);
      if (!isAt(after)) {
        // It is already undone, by hand or by an undo that was cut short.
        if (isAt(before)) continue;
        isEdited = true;
        if (!this.#force) break;
      }
      target = edited && before ? { ...edited, mode: before.mode, uid: before.uid, gid: before.gid } : before;
    }
    if (isEdited && !this.#force) this.#skipped.set(path, "edited");
    const step = { path, before: now, after: target, forced: isEdited && this.#force ? "edited" : undefined } as const;
    if (changeKindOf(step)) this.#steps.set(path, step);
  }

  /** The owner is left out, since only root can restore that. */
  #isSame(path: string, before: FileVersion | undefined, after: FileVersion | undefined): boolean {
    if (!before || !after) return before === after;
    if (hasSameContent(before, after)) return isDirectory(before) || before.mode === after.mode;
    return isIndexRefresh(this.store.objects, { path, before, after });
  }

  /** A file that is too large to save can still be renamed back. */
  #findMoves(): void {
    if (process.platform !== "linux") return;
    const isUnsaved = (version?: FileVersion): version is FileVersion =>
      !!version && !isDirectory(version) && !version.id;
    const steps = [...this.#steps.values()].filter(replacesContent);
    const sources = new Map(steps.flatMap((step) => (isUnsaved(step.before) ? [[identityOf(step.before), step]] : [])));
    for (const step of steps) {
      const identity = isUnsaved(step.after) ? identityOf(step.after) : "";
      const source = sources.get(identity);
      // Nothing that is in the way may be lost, or the move would be dropped and its source kept.
      if (!source || (step.before && (isDirectory(step.before) || unsavedReasonOf(step.before)))) continue;
      sources.delete(identity);
      step.movedFrom = source.path;
      source.isMovedAway = true;
    }
  }

  #checkContents(step: Step): void {
    const { path, before, after } = step;
    if (!replacesContent(step)) return;
    const isGone = after?.id !== undefined && this.store.objects.sizeOf(after.id) !== after.size;
    const missing = after && !step.movedFrom && (unsavedReasonOf(after) ?? (isGone && "lost"));
    if (missing) this.#skipped.set(path, missing);
    if (missing && !isDirectory(after)) this.#steps.delete(path);
    else if (before && !isDirectory(before) && !step.isMovedAway && unsavedReasonOf(before)) {
      if (this.#force) this.#steps.set(path, { ...step, forced: "irreversible" });
      else this.#skip(path, "irreversible");
    }
  }

  /** A later commit may rest on an object that an undone command wrote, and a spare object does no harm. */
  #keepNeededObjects(): void {
    const mixed = new Set([...this.selected.mixedRepositories, ...[...this.#skipped.keys()].map(this.#gitDirectoryOf)]);
    for (const { path, after } of this.#steps.values())
      if (!after && isUnderObjects(path) && mixed.has(this.#gitDirectoryOf(path))) this.#steps.delete(path);
  }

  #skip(path: string, reason: SkipReason): void {
    const { movedFrom, after } = this.#steps.get(path) ?? {};
    if (movedFrom) this.#skip(movedFrom, "irreversible");
    this.#steps.delete(path);
    this.#skipped.set(path, reason === "not_empty" && after ? "blocked" : reason);
  }

  #finalAt(path: string): FileVersion | undefined {
    return this.#steps.has(path) ? this.#steps.get(path)?.after : this.store.index.at(path);
  }

  /** Adds the steps that give `path` a directory to be in. False if something else is there. */
  #hasParent(path: string): boolean {
    const parent = parentOf(path);
    if (path === this.store.settings.workspace || isDirectory(this.#finalAt(parent))) return true;
    const now = this.store.index.at(parent);
    if (isDirectory(now)) {
      this.#skip(parent, "not_empty");
      return true;
    }
    const isInTheWay = this.#finalAt(parent) !== undefined;
    if ((isInTheWay && (!this.#force || (now && unsavedReasonOf(now)))) || !this.#hasParent(parent)) return false;
    const earlier = this.selected.unselected.get(parent)?.find(({ before }) => isDirectory(before))?.before;
    const owner = this.store.index.at(this.store.settings.workspace) ?? (this.#finalAt(path) as FileVersion);
    const after = earlier ?? { ...owner, mode: constants.S_IFDIR | 0o755, size: 0, id: undefined, state: "saved" };
    this.#steps.set(parent, { path: parent, before: now, after, forced: isInTheWay ? "blocked" : undefined });
    return true;
  }

  /** A directory goes only if all that is in it goes. `force` clears it where a file is to take its place. */
  #empty({ path, after }: Step): void {
    const { index } = this.store;
    const remains = (child: string): boolean => this.#finalAt(child) !== undefined || !index.at(child);
    const names = tryEnter(path) ? tryOrUndefined(namesHere) : undefined;
    if (names?.every((name) => !remains(pathIn(path, name)))) return;
    const under = after && this.#force ? [...index.under(path)] : [];
    if (under.length > 0 && under.every(([, entry]) => !unsavedReasonOf(entry))) {
      for (const [child, before] of under)
        if (remains(child)) this.#steps.set(child, { path: child, before, forced: "not_empty" });
    } else if (this.#gitDirectoryOf(path) === path) this.#keepRepository(path);
    else if (this.#gitDirectoryOf(path) && !after) this.#steps.delete(path);
    else this.#skip(path, "not_empty");
  }

  /** What later commits have added is of no use without `HEAD` and the rest. */
  #keepRepository(gitDirectory: string): void {
    for (const paths of [this.#steps, this.#skipped])
      for (const path of paths.keys()) if (path.startsWith(`${gitDirectory}/`)) paths.delete(path);
    this.#skip(gitDirectory, "not_empty");
  }
}
