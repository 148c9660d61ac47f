import { IN, type Inotify, parseEvents } from "../inotify.js";
import { parentOf, pathIn } from "../working-directory.js";
import type { DiskView } from "./disk-view.js";

/** From <sys/inotify.h>. The tracker may have a watch on the same inode, whose mask must stay. */
const IN_MASK_ADD = 0x2000_0000;
const WRITES = IN.MODIFY | IN.ATTRIB | IN.CLOSE_WRITE | IN.DONT_FOLLOW | IN_MASK_ADD;
const ENTRIES = WRITES | IN.CREATE | IN.DELETE | IN.MOVED_FROM | IN.MOVED_TO | IN.EXCL_UNLINK;

/**
 * The guard's own inotify watches, since it also covers what undo leaves out: a git directory outside the workspace, or
 * hooks in a disposable folder. Each file has one too, for a write through a hard link.
 */
export class Watches {
  /** Every change to what was scanned has an event. */
  isComplete = false;
  #paths = new Map<number, string>();
  #view: DiskView | undefined;

  constructor(private readonly inotify: Inotify | undefined) {}

  /** Returns whether any watch is new, so that a change may have fallen between the scan and it. */
  follow(view: DiskView): boolean {
    if (view === this.#view) return false;
    const old = this.#paths;
    this.#view = view;
    this.#paths = new Map();
    this.isComplete = !!this.inotify;
    for (const [path, isFolder] of view.present) {
      const watch = this.inotify?.addWatch(path, isFolder ? ENTRIES : WRITES);
      if (watch === undefined) this.isComplete = false;
      else this.#paths.set(watch, path);
    }
    return [...this.#paths.keys()].some((watch) => !old.has(watch));
  }

  /** Whether any of these events concerns what was scanned. */
  concern(events: Buffer): boolean {
    const asked = new Set<string>();
    for (const { watch, mask, name } of parseEvents(events)) {
      if (mask & IN.Q_OVERFLOW) return true;
      const watched = this.#paths.get(watch);
      const path = watched && (name ? pathIn(watched, name) : watched);
      const isAttributes = !!(mask & IN.ATTRIB);
      if (!path || asked.has(`${isAttributes}${path}`)) continue;
      asked.add(`${isAttributes}${path}`);
      if (this.#view?.isAffectedBy(path, isAttributes) || (name && this.#view?.lists(parentOf(path), name)))
        return true;
    }
    return false;
  }
}
