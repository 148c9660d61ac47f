import { tryOrUndefined } from "../../common/errors.js";
import { type ContentState, isDirectory, isUnwritten } from "../file-version.js";
import { isObjectDirectory } from "../git-paths.js";
import type { IndexEntry } from "../store/file-index.js";
import { finish, type Task } from "../task.js";
import { pathIn, statsOf, tryEnter } from "../working-directory.js";
import { CleanFiles } from "./clean-files.js";
import type { GitObjects } from "./git-objects.js";
import { Scan, type ScanParts } from "./scan.js";

/** Saves the contents that a scan has left for later, or found no room for. The files themselves have not changed. */
export class Backfill {
  constructor(
    private readonly parts: ScanParts,
    private readonly gitObjects: GitObjects,
  ) {}

  /** Makes sure that the deletion of `.git` would lose neither its objects, nor the files that are borrowed from them. */
  linkObjects(): void {
    const { index, objects } = this.parts.store;
    for (const [directory, name, entry] of index.entries(
      index.counts.borrowed > 0 ? ["pending", "saved"] : ["pending"],
    )) {
      if (isDirectory(entry) || !isObjectDirectory(directory)) continue;
      if (entry.state === "pending") this.#link(directory, name, entry);
      else if (entry.id) this.gitObjects.link(pathIn(directory, name), objects.pathOf(entry.id));
    }
  }

  *all(): Task {
    const { index } = this.parts.store;
    for (const [directory, name, entry] of index.entries(["pending"])) {
      if (isDirectory(entry)) yield* this.#adoptObjects(pathIn(directory, name));
    }
    yield* this.save(["pending", "linked", "too_large"]);
    yield* this.save(["borrowed"]);
    if (index.counts.borrowed + index.counts.linked === 0) yield* this.gitObjects.remove();
  }

  *save(states: readonly ContentState[]): Task {
    for (const [directory, name, entry] of this.parts.store.index.entries(states)) {
      if (!isDirectory(entry)) yield* this.#save(directory, name, entry);
      yield;
    }
  }

  *#adoptObjects(directory: string): Task {
    const { index } = this.parts.store;
    new Scan(this.parts, { clean: new CleanFiles(this.parts.repositories) }).directories([directory], true).finish();
    for (const name of index.namesIn(directory)) {
      yield;
      const entry = index.get(directory, name);
      if (entry?.state === "pending") this.#link(directory, name, entry);
    }
  }

  #link(directory: string, name: string, entry: IndexEntry): void {
    const { index, objects } = this.parts.store;
    const path = pathIn(directory, name);
    if (tryEnter(directory) && this.gitObjects.link(path, name)) {
      index.set(directory, name, { ...entry, state: "linked" });
      return;
    }
    finish(this.#save(directory, name, entry));
    const { id } = index.get(directory, name) ?? {};
    if (id) this.gitObjects.link(path, objects.pathOf(id));
  }

  /** Leaves a file that has changed, before or while it is read, to the checkpoint that will record that. */
  *#save(directory: string, name: string, entry: IndexEntry): Task {
    const { store, saver } = this.parts;
    const isGitObject = isObjectDirectory(directory);
    const isOptional = entry.state === "borrowed" || entry.state === "linked";
    const unchangedStats = (): ReturnType<typeof statsOf> => {
      const stats = tryEnter(directory) ? tryOrUndefined(() => statsOf(name)) : undefined;
      const hasOldCtime = isGitObject || entry.ctimeMs === 0 || entry.ctimeMs === stats?.ctimeMs;
      return stats && hasOldCtime && stats.mode === entry.mode && isUnwritten(entry, stats) ? stats : undefined;
    };
    const stats = unchangedStats();
    const saved = stats && (yield* saver.save(name, stats, { isGitObject, isOptional }));
    if (!saved || saved.state === entry.state || (isOptional && saved.state !== "saved") || !unchangedStats()) return;
    if (store.index.get(directory, name)?.state !== entry.state) return;
    store.index.set(directory, name, saved);
    if (entry.state === "linked" && saved.id)
      this.gitObjects.relink(pathIn(directory, name), store.objects.pathOf(saved.id));
  }
}
