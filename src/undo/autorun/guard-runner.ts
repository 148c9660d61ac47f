import { tryOrUndefined } from "../../common/errors.js";
import { mountPointsOf } from "../../common/process/procfs.js";
import { type FileChange, isDirectory } from "../file-version.js";
import type { Inotify } from "../inotify.js";
import type {
  AutorunReport,
  ChangeOrigin,
  Suspicion,
  TrackerRequest,
  TrackerSettings,
  TrackerState,
} from "../protocol.js";
import type { FileIndex } from "../store/file-index.js";
import { nameOf, parentOf, pathIn } from "../working-directory.js";
import { DiskView } from "./disk-view.js";
import { AutorunGuard } from "./guard.js";
import type { Evidence, Proposal } from "./messages.js";
import { MAX_ENTRIES } from "./scan.js";
import { Watches } from "./watches.js";

/** Less than the time between the daemon's polls for a command that goes on. */
const REVALIDATE_MS = 250;

/** Only what is mounted in every sandbox that was running counts. */
function evidenceOf({ sandboxes, ...rest }: Suspicion): Evidence {
  const each = (sandboxes ?? []).map(({ pid, paths, lifted }) => {
    const mounted = paths.length > 0 ? tryOrUndefined(() => mountPointsOf(pid)) : undefined;
    const kept = paths.filter((path) => mounted?.get(path)?.isReadOnly);
    return { readOnly: [...kept, ...lifted], replaced: mounted ? [...paths, ...lifted] : [] };
  });
  const inAll = (key: "readOnly" | "replaced"): string[] =>
    each[0]?.[key].filter((path) => each.every((other) => other[key].includes(path))) ?? [];
  return { ...rest, readOnly: inAll("readOnly"), replaced: inAll("replaced") };
}

/** A change that had to wait stays suspect, whatever has happened since. */
const merged = (earlier: Suspicion | undefined, later: Suspicion | undefined): Suspicion | undefined =>
  earlier && later
    ? {
        ...later,
        isCallWaiting: earlier.isCallWaiting || later.isCallWaiting,
        startedAt: Math.min(earlier.startedAt ?? Infinity, later.startedAt ?? Infinity),
        sandboxes: earlier.sandboxes && later.sandboxes,
      }
    : (earlier ?? later);

/** Runs the guard within a tracker's requests, and only if an event concerns one of its files. */
export class GuardRunner {
  readonly #guard: AutorunGuard;
  readonly #watches: Watches;
  /** Folders that the tracker cannot list. */
  readonly #closed = new Set<string>();
  /** The present request's. */
  #suspicion: Suspicion | undefined;
  /** The last suspicion, for a new folder that the tracker scans later. */
  #latest: Suspicion | undefined;
  /** The suspicion on a change whose writer is given time to finish. */
  #waiting: Suspicion | undefined;
  #observedAt: number | undefined;
  #blamed: ChangeOrigin | undefined;
  #revalidatedAt = 0;
  #isStarted = false;
  #isPoll = false;
  /** A watch was set after the scan, so a change in between had no event. */
  #mayBeStale = true;
  #isWatching = false;
  #hasChecked = false;

  constructor({ workspace, home, repository = [] }: TrackerSettings, store: string, inotify: Inotify | undefined) {
    this.#guard = new AutorunGuard({ workspace, home, repository }, `${store}/autorun`);
    this.#watches = new Watches(inotify);
  }

  /** After the tracker's first scan. Returns the paths that it has put back, as the other steps do. */
  start(index: FileIndex): string[] {
    for (const directory of index.directories())
      for (const name of index.namesIn(directory)) this.#guard.notice(directory, name);
    for (const [directory, name, entry] of index.entries(["unreadable"]))
      if (isDirectory(entry)) this.#closed.add(pathIn(directory, name));
    this.#searchClosed();
    this.#isStarted = true;
    this.#guard.load();
    return this.#check(this.#suspicion);
  }

  /** Before the tracker compares anything, so that what is withheld does not become part of a change. */
  begin({ op, suspicion, observedAt }: TrackerRequest, events: Buffer, paths: Iterable<string>): string[] {
    this.#suspicion = suspicion;
    this.#observedAt = observedAt;
    this.#latest = suspicion ?? this.#latest;
    this.#isPoll = op === "poll";
    if (!this.#isStarted) return [];
    for (const path of paths) this.#guard.notice(parentOf(path), nameOf(path));
    if (suspicion && !this.#isPoll) this.#searchClosed();
    if (this.#watches.concern(events)) this.#guard.invalidate();
    else if (!this.#isExact) this.#guard.revalidate();
    this.#mayBeStale = false;
    return this.#check(suspicion);
  }

  onAdded(directory: string, name: string): void {
    if (this.#isStarted) this.#guard.notice(directory, name);
  }

  /** For what a scan has found in new folders. */
  afterScan(changes: readonly FileChange[], hasSuspects: boolean): string[] {
    if (!this.#isStarted) return [];
    const closed = this.#closed.size;
    for (const { path, after } of changes) {
      if (isDirectory(after) && after?.state === "unreadable") this.#closed.add(path);
    }
    if (this.#closed.size > closed) this.#searchClosed();
    return this.#check(this.#suspicion ?? (hasSuspects ? this.#latest : undefined));
  }

  /** An agent's undo is checked like its commands. A person has seen the plan of theirs. */
  afterUndo(origin: ChangeOrigin, paths: readonly string[]): string[] {
    for (const path of paths) this.#guard.notice(parentOf(path), nameOf(path));
    this.#guard.invalidate();
    this.#observedAt = undefined;
    if (origin.by === undefined) this.#suspicion = this.#latest = { origin, isCallWaiting: true };
    else if (this.#suspicion) this.#suspicion = { ...this.#suspicion, restored: paths };
    return this.#check(this.#suspicion);
  }

  apply(proposals: readonly Proposal[], origin: ChangeOrigin): string[] {
    const written = proposals.map(({ path }) => path);
    this.#suspicion = { origin, isCallWaiting: true };
    try {
      this.#guard.apply(proposals);
    } finally {
      written.push(...this.#check(this.#suspicion));
    }
    return written;
  }

  /** Adds the guard's part to the tracker's state. */
  end(state: TrackerState): { state: TrackerState; autorun?: AutorunReport } {
    const { view } = this.#guard;
    this.#isWatching = state.isWatching;
    // A write through a mapping has no event. Whatever this finds is left to the next request, which has its evidence.
    if (this.#isPoll && performance.now() - this.#revalidatedAt > REVALIDATE_MS) {
      this.#guard.revalidate();
      this.#revalidatedAt = performance.now();
    }
    this.#mayBeStale ||= !!view && this.#watches.follow(view);
    const isDue = this.#mayBeStale || this.#guard.isOutdated;
    const isSettled = state.isSettled && this.#isExact && !isDue && this.#closed.size === 0;
    const autorun = this.#hasChecked ? { ...this.#guard.takeReport(), origin: this.#blamed } : undefined;
    this.#hasChecked = false;
    return { state: { ...state, isSettled, dueAt: isDue ? Date.now() : state.dueAt }, autorun };
  }

  get #isExact(): boolean {
    return this.#isWatching && this.#watches.isComplete && !this.#mayBeStale;
  }

  #check(given: Suspicion | undefined): string[] {
    if (!this.#guard.isOutdated) return [];
    const suspicion = merged(this.#waiting, given);
    const written = this.#guard.check(suspicion && evidenceOf(suspicion), this.#isPoll, this.#observedAt);
    this.#waiting = this.#guard.isOutdated ? suspicion : undefined;
    if (written.length > 0) this.#blamed = suspicion?.origin;
    this.#hasChecked = true;
    return written;
  }

  /** A folder that only lacks its read permission can hold a repository whose hooks work. */
  #searchClosed(): void {
    const view = new DiskView(() => true);
    for (const top of this.#closed) {
      const folders = [top];
      const stats = view.stat(top);
      const isOwn = stats?.isDirectory() && Number(stats.uid) === process.geteuid?.();
      if (!isOwn || !view.wasClosed(top)) this.#closed.delete(top);
      for (const folder of this.#closed.has(top) ? folders : []) {
        for (const name of view.list(folder, /^/)) {
          this.#guard.notice(folder, name);
          if (folders.length < MAX_ENTRIES && view.stat(pathIn(folder, name))?.isDirectory())
            folders.push(pathIn(folder, name));
        }
      }
    }
    view.close();
  }
}
