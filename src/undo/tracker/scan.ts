import { type Stats, unlinkSync } from "node:fs";
import { systemCodeOf, tryOrUndefined } from "../../common/errors.js";
import { changeKindOf, type FileChange, isDirectory, isUnwritten, typeOf } from "../file-version.js";
import { isObjectDirectory } from "../git-paths.js";
import type { FileIndex, IndexEntry } from "../store/file-index.js";
import type { Store } from "../store/store.js";
import { finish } from "../task.js";
import { enter, nameOf, namesHere, parentOf, pathIn, statsOf, tryEnter } from "../working-directory.js";
import type { CleanFiles } from "./clean-files.js";
import { type ContentSaver, entryOf } from "./content-saver.js";
import type { Repositories } from "./repositories.js";
import { RESTORE_TEMPORARY, type Scope } from "./scope.js";
import type { Suspicion, Watcher } from "./watcher.js";

/** At about 200 bytes of memory each. */
export const MAX_TRACKED_FILES = 1_000_000;
/** Git packs its loose objects at 6,700. A first scan leaves any beyond this for later. */
const MAX_LOOSE_OBJECTS_AT_FIRST = 8192;

const MOVED = ["ENOENT", "ENOTDIR", "ELOOP"];

export interface ScanParts {
  readonly store: Store;
  readonly scope: Scope;
  readonly repositories: Repositories;
  readonly watcher: Watcher;
  readonly saver: ContentSaver;
  /** The paths that are left out only until git tracks them, or something in them. */
  readonly disposable: Set<string>;
  /** For each path that enters the index, also with no change. */
  readonly onAdded?: (directory: string, name: string) => void;
}

export interface ScanOptions {
  /** Set for paths that the index has never had: what git has, and its objects, are then not read yet. */
  readonly clean?: CleanFiles;
  /** The settings have changed, so a path that enters or leaves the index is no change. */
  readonly isRescoping?: boolean;
  /** No restore is in progress, so any temporary file of one is from a crash. */
  readonly isStarting?: boolean;
}

/** The working directory, and how its entries are compared. */
interface Visit {
  readonly directory: string;
  /** Also compare the subdirectories that seem unchanged. */
  readonly isDeep: boolean;
  /** The index did not cover it before, so what is new there is no change. */
  readonly isAdopting: boolean;
  readonly isObjectDirectory?: boolean;
  readonly cleanIdOf?: (name: string, stats: Stats) => string | undefined;
}

/** One comparison of the disk with the index. It updates the index, saves new contents and collects the differences. */
export class Scan {
  readonly #changes = new Map<string, FileChange>();
  readonly #queue: Visit[] = [];
  readonly #scanned = new Map<string, Visit>();
  /** The inodes of changed files that have other names too. */
  readonly #linked = new Set<number>();
  readonly #index: FileIndex;
  readonly #workspace: string;

  constructor(
    private readonly parts: ScanParts,
    private readonly options: ScanOptions = {},
  ) {
    this.#index = parts.store.index;
    this.#workspace = parts.store.settings.workspace;
  }

  /** A directory that is `written` is compared with all that is under it. */
  paths(paths: Iterable<readonly [path: string, Suspicion]>, isAdopting = false): this {
    const sorted = [...paths].sort(([one], [other]) => (one < other ? -1 : 1));
    if (sorted.some(([path]) => path.endsWith("/.git"))) this.parts.repositories.forget();
    let visit: Visit | undefined;
    for (const [path, suspicion] of sorted) {
      const directory = parentOf(path);
      const isWorkspace = path === this.#workspace;
      if (!isWorkspace && !isDirectory(this.#index.at(directory))) continue;
      if (visit?.directory !== directory) {
        const entered = { directory, isDeep: false, isAdopting, isObjectDirectory: isObjectDirectory(directory) };
        visit = tryEnter(directory) ? entered : undefined;
      }
      if (visit) this.#compare(visit, nameOf(path), suspicion);
      else if (isWorkspace) this.#remove(directory, nameOf(path));
      else this.paths([[directory, "written"]]);
    }
    return this;
  }

  /** Compares what is directly in each directory. */
  directories(directories: Iterable<string>, isAdopting = false): this {
    for (const directory of directories) this.#queue.push({ directory, isDeep: false, isAdopting });
    return this;
  }

  finish(): FileChange[] {
    if (this.#queue.length > 0) this.parts.repositories.forget();
    for (let visit = this.#queue.pop(); visit; visit = this.#queue.pop()) this.#scan(visit);
    if (this.#linked.size > 0) {
      const others: [string, Suspicion][] = [];
      for (const [directory, name, { ino }] of this.#index.entries())
        if (this.#linked.has(ino)) others.push([pathIn(directory, name), "stat"]);
      this.paths(others);
    }
    return [...this.#changes.values()];
  }

  #scan(given: Visit): void {
    const { directory } = given;
    const entry = this.#index.at(directory);
    const earlier = this.#scanned.get(directory);
    if (!entry || !isDirectory(entry) || (earlier && (earlier.isDeep || !given.isDeep))) return;
    this.#scanned.set(directory, given);
    const isObjects = isObjectDirectory(directory);
    const postponed = this.#reasonToPostpone(given, isObjects);
    const names = postponed ?? this.#list(directory);
    const state = typeof names === "string" ? names : "saved";
    if (names && state !== entry.state)
      this.#set(parentOf(directory), nameOf(directory), entry, { ...entry, state }, false);
    if (typeof names !== "object") return;
    const visit = { ...given, isObjectDirectory: isObjects, cleanIdOf: this.options.clean?.in(directory, names) };
    const known = this.#index.namesIn(directory);
    for (const name of names) this.#compare(visit, name, "stat");
    const present = new Set(known.length > 0 ? names : []);
    for (const name of known) if (!present.has(name)) this.#remove(directory, name);
  }

  #reasonToPostpone({ directory, isDeep }: Visit, isObjects: boolean): "pending" | "too_many" | undefined {
    const { counts, size } = this.#index;
    const isLoose = isObjects && nameOf(directory) !== "pack";
    if (this.options.clean && isDeep && isLoose && counts.pending > MAX_LOOSE_OBJECTS_AT_FIRST) return "pending";
    return size >= MAX_TRACKED_FILES && this.#index.namesIn(directory).length === 0 ? "too_many" : undefined;
  }

  /** Enters and watches it first, so that no write falls between the listing and the watch. Undefined if it has moved. */
  #list(directory: string): string[] | "unreadable" | undefined {
    try {
      enter(directory);
      this.parts.watcher.watchHere(directory, statsOf(".")?.dev ?? 0);
      return namesHere();
    } catch (error) {
      if (MOVED.includes(systemCodeOf(error) ?? "")) return undefined;
      // Its parent's watch reports when it can be read again, but the workspace's parent has none.
      this.parts.watcher.polled[directory === this.#workspace ? "add" : "delete"](directory);
      return "unreadable";
    }
  }

  #compare(visit: Visit, name: string, suspicion: Suspicion): void {
    const { directory } = visit;
    let stats: Stats | undefined;
    try {
      stats = statsOf(name);
    } catch {
      return;
    }
    if (!stats || !(stats.isFile() || stats.isDirectory() || stats.isSymbolicLink())) {
      this.#remove(directory, name);
      return;
    }
    const old = this.#index.get(directory, name);
    if ((!old || this.options.isRescoping) && this.#isExcluded(directory, name, stats)) {
      if (old) this.#remove(directory, name, true);
      return;
    }
    if (stats.isDirectory()) this.#compareDirectory(visit, name, stats, old, suspicion);
    else this.#compareFile(visit, name, stats, old, suspicion);
  }

  #isExcluded(directory: string, name: string, stats: Stats): boolean {
    const isWorkspace = directory.length < this.#workspace.length;
    const exclusion = isWorkspace ? undefined : this.parts.scope.exclusionOf(directory, name, stats.isDirectory());
    if (exclusion === "disposable") this.parts.disposable.add(pathIn(directory, name));
    if (exclusion && this.options.isStarting && RESTORE_TEMPORARY.test(name)) tryOrUndefined(() => unlinkSync(name));
    return exclusion !== undefined;
  }

  #compareDirectory(visit: Visit, name: string, stats: Stats, old: IndexEntry | undefined, suspicion: Suspicion): void {
    const path = pathIn(visit.directory, name);
    const known = isDirectory(old) ? old : undefined;
    const entry = entryOf(stats, known?.state ?? "saved");
    const isAdopting = visit.isAdopting || this.parts.disposable.delete(path);
    const isSame = known?.ino === entry.ino && changeKindOf({ before: known, after: entry }) === undefined;
    if (!isSame) this.#set(visit.directory, name, old, entry, isAdopting);
    if (entry.state === "pending" || (isSame && !visit.isDeep && suspicion !== "written")) return;
    const wasNeverListed = entry.state !== "saved" && this.#index.namesIn(path).length === 0;
    this.#queue.push({ directory: path, isDeep: true, isAdopting: isAdopting || wasNeverListed });
  }

  #compareFile(visit: Visit, name: string, stats: Stats, old: IndexEntry | undefined, suspicion: Suspicion): void {
    const { directory, isObjectDirectory: isGitObject = false } = visit;
    const { saver, watcher, store, disposable } = this.parts;
    const isAdopting = visit.isAdopting || (!old && disposable.delete(pathIn(directory, name)));
    const hasLinks = stats.nlink > 1 && !isGitObject;
    if (hasLinks) watcher.watchFile(directory, name);
    const save = (): IndexEntry | undefined => finish(saver.save(name, stats, { isGitObject, replaces: old }));
    const kept = old && typeOf(old) === typeOf(stats) && isUnwritten(old, stats) ? old : undefined;
    // `touch` sets both times, unlike a write through mmap, which has no event of its own either.
    const isOnlyStamped = suspicion === "attributes" || (suspicion === "touched" && stats.atimeMs === stats.mtimeMs);
    // A write's event may have been dropped, so the events are believed only where no saved content can be compared.
    const hasOldContent =
      isOnlyStamped && (!old?.id || isGitObject)
        ? old?.ino === stats.ino && old.size === stats.size && typeOf(old) === typeOf(stats)
        : // Linking a git object changes its ctime.
          suspicion !== "written" && kept !== undefined && (kept.ctimeMs === stats.ctimeMs || isGitObject);
    if (old && hasOldContent) {
      const hasOldMetadata = old.mode === stats.mode && old.uid === stats.uid && old.gid === stats.gid;
      if (hasOldMetadata && suspicion === "stat") return;
      const entry = (hasOldMetadata || old.state === "saved" ? undefined : save()) ?? entryOf(stats, old.state, old.id);
      this.#set(directory, name, { ...entry, mode: old.mode, uid: old.uid, gid: old.gid }, entry, isAdopting);
      return;
    }
    if (isDirectory(old)) this.#removeUnder(pathIn(directory, name), false);
    const mayWait = !old && stats.isFile();
    const cleanId = mayWait && stats.size <= store.settings.maxFileBytes ? visit.cleanIdOf?.(name, stats) : undefined;
    const isPending = mayWait && isGitObject && this.options.clean;
    const entry = cleanId ? entryOf(stats, "borrowed", cleanId) : isPending ? entryOf(stats, "pending") : save();
    if (!entry) return;
    const isOnlyClosed = entry.state === "unreadable" && kept?.id !== undefined;
    this.#set(directory, name, old, isOnlyClosed ? entryOf(stats, kept.state, kept.id) : entry, isAdopting);
    if (hasLinks && !isAdopting) this.#linked.add(stats.ino);
  }

  #remove(directory: string, name: string, isSilent = false): void {
    const path = pathIn(directory, name);
    const old = this.#index.get(directory, name);
    this.parts.disposable.delete(path);
    if (!old) return;
    if (isDirectory(old)) this.#removeUnder(path, isSilent);
    else this.parts.watcher.unwatch(path);
    if (isSilent) this.#index.set(directory, name, undefined);
    else this.#set(directory, name, old, undefined, false);
  }

  #removeUnder(directory: string, isSilent: boolean): void {
    this.parts.watcher.unwatch(directory);
    for (const name of this.#index.namesIn(directory)) this.#remove(directory, name, isSilent);
  }

  #set(
    directory: string,
    name: string,
    before: IndexEntry | undefined,
    after: IndexEntry | undefined,
    isAdopting: boolean,
  ): void {
    this.#index.set(directory, name, after);
    if (!before && after) this.parts.onAdded?.(directory, name);
    if (!before && (isAdopting || this.options.isRescoping)) return;
    const path = pathIn(directory, name);
    const change = { path, before: this.#changes.has(path) ? this.#changes.get(path)?.before : before, after };
    if (changeKindOf(change)) this.#changes.set(path, change);
    else this.#changes.delete(path);
  }
}
