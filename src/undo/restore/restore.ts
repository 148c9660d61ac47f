import { randomBytes } from "node:crypto";
import {
  fchmodSync,
  fchownSync,
  lchownSync,
  mkdirSync,
  openSync,
  renameSync,
  rmdirSync,
  symlinkSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { messageOf, systemCodeOf, tryOrUndefined } from "../../common/errors.js";
import { fsPath } from "../../common/fs/file-names.js";
import { withDescriptor } from "../../common/fs/regular-files.js";
import {
  type FileChange,
  type FileVersion,
  isDirectory,
  isSameFile,
  isSymlink,
  isUnwritten,
  permissionsOf,
  typeOf,
} from "../file-version.js";
import type { ObjectStore } from "../store/object-store.js";
import type { Store } from "../store/store.js";
import { enter, nameOf, parentOf, setPermissions, statsOf } from "../working-directory.js";
import { OpenedDirectories, OWNER_ACCESS } from "./opened-directories.js";

/** From what is at an absolute path now, to what is put there. */
export interface RestoreStep extends FileChange {
  /** The file is not in the store, but lies at this path. */
  movedFrom?: string;
  /** Another step takes the file that is here. */
  isMovedAway?: boolean;
}

const SET_ID_BITS = 0o6000;

/** Gives away a file only if it can, and then must not leave it setuid for the wrong owner. */
function permissionsAfterChown(version: FileVersion, chown: (uid: number, gid: number) => void): number {
  const isOwned = tryOrUndefined(() => chown(version.uid, version.gid) ?? true);
  return permissionsOf(version) & (isOwned || isDirectory(version) ? ~0 : ~SET_ID_BITS);
}

/**
 * Carries out a plan. Each file is written beside its path and renamed over it, so it is either old or new after a crash,
 * and the store has both. A path that is not as the plan found it is left alone.
 */
class Restore {
  readonly failed = new Map<string, string>();

  constructor(
    private readonly opened: OpenedDirectories,
    private readonly objects: ObjectStore,
    private readonly workspace: string,
  ) {}

  /** `steps` has parents first. */
  run(steps: readonly RestoreStep[]): void {
    const each = (
      isDue: (step: RestoreStep) => unknown,
      act: (step: RestoreStep, name: string) => void,
      order = steps,
    ): void => {
      for (const step of order)
        if (!this.failed.has(step.path) && isDue(step)) this.#attempt(step.path, (name) => act(step, name));
    };
    const keepsContent = ({ before, after }: RestoreStep): boolean => isSameFile(before, after);
    const writesFile = (step: RestoreStep): unknown =>
      step.after && !isDirectory(step.after) && !keepsContent(step) && !step.movedFrom;
    const occupied = steps.filter(({ after, isMovedAway }) => isMovedAway && isDirectory(after));
    const waitsForMove = (path: string): boolean => occupied.some((other) => `${path}/`.startsWith(`${other.path}/`));

    each(keepsContent, (step, name) => this.#setMetadata(step.path, this.#asPlanned(name, step.before), step.after));
    each(
      ({ before, after, isMovedAway }) =>
        before && !isDirectory(before) && !isMovedAway && (!after || isDirectory(after)),
      ({ before }, name) => unlinkSync(fsPath(this.#asPlanned(name, before))),
    );
    const makeDirectories = (afterMoves: boolean): void =>
      each(
        ({ path, before, after }) => isDirectory(after) && !isDirectory(before) && waitsForMove(path) === afterMoves,
        ({ path, after }, name) => {
          mkdirSync(fsPath(name), OWNER_ACCESS);
          this.#setMetadata(path, name, after);
        },
      );
    makeDirectories(false);
    each(
      ({ movedFrom }) => movedFrom,
      (step, name) => this.#move(step, name),
    );
    makeDirectories(true);
    each(
      (step) => writesFile(step) && !isDirectory(step.before),
      (step, name) => this.#write(step, name),
    );
    each(
      ({ before, after }) => isDirectory(before) && !isDirectory(after),
      (step, name) => {
        rmdirSync(fsPath(name));
        this.opened.delete(step.path);
        if (step.after) this.#write({ ...step, before: undefined }, name);
      },
      steps.toReversed(),
    );
    for (const [path, error] of this.opened.close()) this.#fail(path, error);
  }

  #attempt(path: string, act: (name: string) => void): void {
    try {
      this.#enterToWrite(parentOf(path));
      act(nameOf(path));
    } catch (error) {
      this.#fail(path, error);
    }
  }

  #fail(path: string, error: unknown): void {
    // The system's message would name the temporary file.
    this.failed.set(path, systemCodeOf(error) ? messageOf(error).replace(/, \w+ '.*/s, "") : messageOf(error));
  }

  #enterToWrite(directory: string): void {
    enter(directory);
    const stats = statsOf(".");
    if (!stats || stats.mode & 0o200 || directory.length < this.workspace.length) return;
    if (!this.opened.has(directory)) this.opened.add(directory, permissionsOf(stats));
    const isOpened = tryOrUndefined(() => setPermissions(".", permissionsOf(stats) | OWNER_ACCESS) ?? true);
    if (!isOpened) this.opened.delete(directory);
  }

  /** Returns `name`, and throws if something other than `expected` is there. */
  #asPlanned(name: string, expected: FileVersion | undefined): string {
    const stats = statsOf(name);
    const isSame =
      stats && expected && typeOf(stats) === typeOf(expected) && (stats.isDirectory() || isUnwritten(expected, stats));
    if (stats || expected ? !isSame : false) throw new Error("it is not as the plan found it");
    return name;
  }

  #setMetadata(path: string, name: string, version: FileVersion | undefined): void {
    if (!version) return;
    const permissions = permissionsAfterChown(version, (uid, gid) => lchownSync(fsPath(name), uid, gid));
    if (isSymlink(version)) return;
    const mustWait = isDirectory(version) && (permissions & OWNER_ACCESS) !== OWNER_ACCESS;
    if (mustWait) this.opened.add(path, permissions);
    else this.opened.delete(path);
    setPermissions(name, mustWait ? permissions | OWNER_ACCESS : permissions);
  }

  #move({ path, before, after, movedFrom = "" }: RestoreStep, name: string): void {
    this.#enterToWrite(parentOf(movedFrom));
    this.#asPlanned(nameOf(movedFrom), after);
    withDescriptor(openSync(".", "r"), (source) => {
      enter(parentOf(path));
      renameSync(fsPath(`/proc/self/fd/${source}/${nameOf(movedFrom)}`), fsPath(this.#asPlanned(name, before)));
    });
    this.#setMetadata(path, this.#asPlanned(name, after), after);
  }

  #write({ before, after, isMovedAway }: RestoreStep, name: string): void {
    if (!after) return;
    const temporary = `.ptygate-undo-${randomBytes(4).toString("hex")}`;
    try {
      const isWhole = isSymlink(after) ? this.#writeSymlink(temporary, after) : this.#writeFile(temporary, after);
      if (!isWhole) throw new Error("its content in the undo store is damaged");
      renameSync(temporary, fsPath(this.#asPlanned(name, isMovedAway ? undefined : before)));
    } catch (error) {
      tryOrUndefined(() => unlinkSync(temporary));
      throw error;
    }
  }

  #writeSymlink(name: string, version: FileVersion): boolean {
    const target = this.objects.read(version.id);
    if (!target) return false;
    symlinkSync(target, name);
    tryOrUndefined(() => lchownSync(name, version.uid, version.gid));
    return true;
  }

  /** The file gets the present time, so that a build tool sees that it has changed. */
  #writeFile(name: string, version: FileVersion): boolean {
    return withDescriptor(openSync(name, "wx", 0o600), (file) => {
      if (!this.objects.copy(version.id ?? "", (bytes) => writeFileSync(file, bytes))) return false;
      fchmodSync(
        file,
        permissionsAfterChown(version, (uid, gid) => fchownSync(file, uid, gid)),
      );
      return true;
    });
  }
}

/** Returns why each path that could not be restored was not. */
export function restore(
  steps: readonly RestoreStep[],
  { directory, objects, settings }: Store,
): ReadonlyMap<string, string> {
  const run = new Restore(new OpenedDirectories(directory), objects, settings.workspace);
  run.run(steps);
  return run.failed;
}
