import type { Suspect } from "../protocol.js";
import type { Suspicion } from "./watcher.js";

/** How long a path must be quiet before it is saved with no command starting or ending. It doubles with each such save. */
const QUIET_MS = 1000;

/** Paths to compare, and the commands that may have changed them. */
export interface DirtyBatch {
  readonly paths: readonly (readonly [path: string, Suspicion])[];
  readonly suspects: readonly Suspect[];
}

const idsOf = (suspects: readonly Suspect[]): string => suspects.map(({ origin }) => origin.id).join();

/**
 * The paths with events that have not been compared yet. Between commands, and while one runs for long, they are saved
 * as they fall quiet, so that a log is not copied over and over.
 */
export class DirtyPaths {
  readonly #paths = new Map<string, { readonly suspicion: Suspicion; readonly dueAt: number }>();
  /** How often each path was saved since the last checkpoint. */
  readonly #saves = new Map<string, number>();
  #suspects: readonly Suspect[] = [];

  get dueAt(): number | undefined {
    let earliest: number | undefined;
    for (const { dueAt } of this.#paths.values()) earliest = Math.min(earliest ?? dueAt, dueAt);
    return earliest;
  }

  /** Returns the earlier paths if they have other suspects, and so cannot wait. A path that is in both goes to a command. */
  add(paths: ReadonlyMap<string, Suspicion>, suspects: readonly Suspect[]): DirtyBatch | undefined {
    if (paths.size === 0) return undefined;
    const isOutside = suspects.length === 0;
    const earlier =
      idsOf(suspects) === idsOf(this.#suspects) ? undefined : this.#take((path) => isOutside || !paths.has(path));
    this.#suspects = suspects;
    const now = Date.now();
    for (const [path, given] of paths) {
      const saves = this.#saves.get(path) ?? 0;
      // A command's temporary files are soon gone again, but a person's edit may be the next thing that a job destroys.
      const dueAt = isOutside && saves === 0 ? now : now + QUIET_MS * 2 ** saves;
      this.#paths.set(path, { suspicion: this.#paths.get(path)?.suspicion === "written" ? "written" : given, dueAt });
    }
    return earlier;
  }

  takeDue(): DirtyBatch {
    const now = Date.now();
    const batch = this.#take((_path, dueAt) => dueAt <= now);
    for (const [path] of batch.paths) this.#saves.set(path, (this.#saves.get(path) ?? 0) + 1);
    return batch;
  }

  takeAll(): DirtyBatch {
    this.#saves.clear();
    return this.#take(() => true);
  }

  #take(isTaken: (path: string, dueAt: number) => boolean): DirtyBatch {
    const paths: [string, Suspicion][] = [];
    for (const [path, { suspicion, dueAt }] of this.#paths) {
      if (!isTaken(path, dueAt)) continue;
      paths.push([path, suspicion]);
      this.#paths.delete(path);
    }
    return { paths, suspects: this.#suspects };
  }
}
