import { statSync } from "node:fs";
import { join } from "node:path";
import { tryOrUndefined } from "../../common/errors.js";
import { impersonatedAccount, runAsUser } from "../../common/impersonation.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import { IN, type InotifyEvent } from "../../undo/inotify.js";
import { changeStamp } from "../change-stamp.js";
import { entriesIn, realPathOf, statsOf } from "../disk.js";
import { WatchHub } from "./watch-hub.js";

export interface TreeFilter {
  readonly root: string;
  enters(directory: string): boolean;
  wants(path: string, isDirectory: boolean): boolean;
  /** Called for a wanted path that has appeared or been replaced or, with `watchesContent`, been written to. */
  onFound(path: string): void;
  readonly watchesContent?: boolean;
}

/** A scan blocks the daemon. It is breadth first, so the deepest directories are the ones left out. */
const MAX_DIRECTORIES = 2000;
const MAX_ENTRIES = 30_000;
export const MAX_FOUND = 200;
/** Beyond this many changed paths, a new scan is quicker. */
const MAX_CHANGED = 1000;
/** Where inotify is lacking, this many paths are checked at each update, and the others once in `POLL_MS`. */
const ALWAYS_POLLED = 8;
const POLL_MS = 1000;
/** A watcher that nobody has updated for this long gives its watches back. */
const IDLE_MS = 10 * 60_000;

const DIRECTORY_EVENTS = IN.CREATE | IN.DELETE | IN.MOVED_FROM | IN.MOVED_TO | IN.MOVE_SELF | IN.DONT_FOLLOW;
const FILE_EVENTS = IN.MODIFY | IN.ATTRIB | IN.MOVE_SELF;

/** Knows the wanted paths in a tree. While nothing changes, an update costs one system call. */
export class TreeWatcher {
  readonly found = new Set<string>();
  readonly #account = impersonatedAccount();
  readonly #hub = WatchHub.ofCurrentUser();
  readonly #directories = new Set<string>();
  readonly #watches = new Map<string, () => void>();
  readonly #polled = new Map<string, ReturnType<typeof changeStamp>>();
  readonly #changed = new Set<string>();
  #polledAt = 0;
  #isUsed = false;
  #idleTimer: NodeJS.Timeout | undefined;

  constructor(private readonly filter: TreeFilter) {
    this.#changed.add(filter.root);
  }

  update(): void {
    this.#isUsed = true;
    this.#idleTimer ??= setInterval(() => this.#releaseIfIdle(), IDLE_MS).unref();
    this.#hub.drain();
    if (this.#changed.size === 0 && this.#polled.size === 0) return;
    runAsUser(this.#account, () => {
      this.#poll();
      const { root } = this.filter;
      const changed = this.#changed.has(root) ? [root] : [...this.#changed];
      this.#changed.clear();
      for (const path of changed) this.#forget(path);
      this.#scan(changed);
    });
  }

  #releaseIfIdle(): void {
    if (!this.#isUsed) {
      clearInterval(this.#idleTimer);
      this.#idleTimer = undefined;
      this.#forget(this.filter.root);
      this.#changed.add(this.filter.root);
    }
    this.#isUsed = false;
  }

  #poll(): void {
    const isDue = performance.now() - this.#polledAt > POLL_MS;
    if (isDue) this.#polledAt = performance.now();
    let count = 0;
    for (const [path, stamp] of this.#polled) {
      if (!isDue && ++count > ALWAYS_POLLED) break;
      const now = this.#stampOf(path);
      if (now === stamp) continue;
      if (!this.#directories.has(path)) this.#changed.add(path);
      else {
        this.#polled.set(path, now);
        for (const entry of entriesIn(path) ?? []) {
          const inner = join(path, entry.name);
          if (!this.#directories.has(inner)) this.#note(inner, entry.isDirectory());
        }
      }
    }
  }

  #stampOf(path: string): ReturnType<typeof changeStamp> {
    return changeStamp(this.#directories.has(path) ? path : (realPathOf(path) ?? path));
  }

  #note(path: string, isDirectory: boolean): void {
    if (!this.filter.wants(path, isDirectory) && !(isDirectory && this.filter.enters(path))) return;
    this.#changed.add(this.#changed.size < MAX_CHANGED ? path : this.filter.root);
  }

  #onEvent(path: string, { mask, name }: InotifyEvent): void {
    if (mask & IN.Q_OVERFLOW) this.#changed.add(this.filter.root);
    else if (name) this.#note(join(path, name), (mask & IN.ISDIR) !== 0);
    else this.#changed.add(path);
  }

  #forget(path: string): void {
    const known = this.#directories.has(path) ? [...this.#directories, ...this.found] : [path];
    for (const inner of known.filter((other) => isWithin(other, path))) {
      this.#watches.get(inner)?.();
      for (const set of [this.#directories, this.found, this.#watches, this.#polled]) set.delete(inner);
    }
  }

  #watch(path: string, mask: number | undefined): void {
    const end = mask && this.#hub.watch(path, mask, (event) => this.#onEvent(path, event));
    if (end) this.#watches.set(path, end);
    else this.#polled.set(path, this.#stampOf(path));
  }

  #scan(paths: readonly string[]): void {
    const queue: string[] = [];
    const visit = (path: string, isDirectory: boolean): void => {
      if (this.filter.wants(path, isDirectory)) this.#add(path);
      else if (isDirectory && (path === this.filter.root || this.filter.enters(path))) queue.push(path);
    };
    for (const path of paths) {
      const stats = statsOf(path);
      if (stats) visit(path, stats.isDirectory());
      else if (path === this.filter.root) this.#watch(path, undefined);
    }
    let entriesLeft = MAX_ENTRIES;
    for (const [at, directory] of queue.entries()) {
      // The first scan of a large tree leaves room for the directories that are made later.
      if (at >= MAX_DIRECTORIES || entriesLeft <= 0 || this.#directories.size >= 2 * MAX_DIRECTORIES) break;
      if (this.#directories.has(directory)) continue;
      this.#directories.add(directory);
      // The watch comes first, so that nothing falls between it and the listing.
      this.#watch(directory, DIRECTORY_EVENTS);
      const entries = entriesIn(directory) ?? [];
      entriesLeft -= entries.length;
      const prefix = join(directory, "/");
      for (const entry of entries.slice(0, MAX_ENTRIES)) visit(prefix + entry.name, entry.isDirectory());
    }
  }

  #add(path: string): void {
    if (this.found.has(path) || this.found.size >= MAX_FOUND) return;
    this.found.add(path);
    if (this.filter.watchesContent)
      this.#watch(path, tryOrUndefined(() => statSync(path).isFile()) ? FILE_EVENTS : undefined);
    this.filter.onFound(path);
  }
}

/** Returns a function that gives one user's callers the same object for the same key, while any of them holds it. */
export function sharedByKey<T extends object>(): (key: string, make: () => T) => T {
  const shared = new Map<string, WeakRef<T>>();
  return (given, make) => {
    const key = `${impersonatedAccount()?.uid}\0${given}`;
    const known = shared.get(key)?.deref();
    if (known) return known;
    for (const [other, reference] of shared) if (!reference.deref()) shared.delete(other);
    const made = make();
    shared.set(key, new WeakRef(made));
    return made;
  };
}
