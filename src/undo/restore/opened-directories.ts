import { appendFileSync, rmSync } from "node:fs";
import { tryOrUndefined } from "../../common/errors.js";
import { permissionsOf } from "../file-version.js";
import { jsonLine, readJsonLines } from "../store/json-lines.js";
import { enter, nameOf, parentOf, setPermissions, statsOf } from "../working-directory.js";

export const OWNER_ACCESS = 0o700;

/**
 * The read-only directories that a restore makes writable until it ends. Each is noted in the store first, so that after
 * a crash the next tracker can close it.
 */
export class OpenedDirectories {
  /** The permissions that each gets at the end. */
  readonly #permissions = new Map<string, number>();
  readonly #journal: string;

  constructor(store: string) {
    this.#journal = `${store}/opened`;
  }

  has(path: string): boolean {
    return this.#permissions.has(path);
  }

  add(path: string, permissions: number): void {
    this.#permissions.set(path, permissions);
    // A forced undo goes ahead on a full disk.
    tryOrUndefined(() => appendFileSync(this.#journal, jsonLine([path, permissions])));
  }

  delete(path: string): void {
    this.#permissions.delete(path);
  }

  /** Children first. Returns the error for each that stays open. */
  close(): Map<string, unknown> {
    const errors = new Map<string, unknown>();
    for (const [path, permissions] of [...this.#permissions].sort(([one], [other]) => (one < other ? 1 : -1))) {
      try {
        enter(parentOf(path));
        setPermissions(nameOf(path), permissions);
      } catch (error) {
        errors.set(path, error);
      }
    }
    tryOrUndefined(() => rmSync(this.#journal));
    return errors;
  }

  /** Leaves a directory whose mode someone has changed since. */
  closeAfterCrash(): void {
    const lines = tryOrUndefined(() => [...readJsonLines(this.#journal)]) ?? [];
    for (const [path, permissions] of new Map<string, number>(lines.filter(Array.isArray) as [string, number][])) {
      const stats = tryOrUndefined(() => statsOf(path));
      if (stats?.isDirectory() && permissionsOf(stats) === (permissions | OWNER_ACCESS))
        this.#permissions.set(path, permissions);
    }
    this.close();
  }
}
