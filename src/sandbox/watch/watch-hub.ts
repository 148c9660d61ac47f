import { impersonatedAccount } from "../../common/impersonation.js";
import { IN, Inotify, type InotifyEvent, parseEvents } from "../../undo/inotify.js";

/** Adds to the mask of a watch that another listener has set on the same inode. */
const MASK_ADD = 0x2000_0000;

/** An overflow of the queue reaches every listener. */
export type WatchListener = (event: InotifyEvent) => void;

/** One user's inotify instance, which all their watchers share: a user has only 128, and one read serves them all. */
export class WatchHub {
  static readonly #ofUser = new Map<number | undefined, WatchHub>();

  readonly #inotify = Inotify.open();
  /** Half as many as undo may take. */
  readonly #maxWatches = Inotify.maxWatches() / 2;
  readonly #listeners = new Map<number, Set<WatchListener>>();

  static ofCurrentUser(): WatchHub {
    const uid = impersonatedAccount()?.uid;
    const hub = WatchHub.#ofUser.get(uid) ?? new WatchHub();
    WatchHub.#ofUser.set(uid, hub);
    return hub;
  }

  /** Returns the function that ends the watch, or undefined if the path cannot be watched. */
  watch(path: string, mask: number, listener: WatchListener): (() => void) | undefined {
    const watch = this.#listeners.size < this.#maxWatches ? this.#inotify?.addWatch(path, mask | MASK_ADD) : undefined;
    if (watch === undefined) return undefined;
    const listeners = this.#listeners.get(watch) ?? new Set();
    this.#listeners.set(watch, listeners.add(listener));
    return () => {
      if (!listeners.delete(listener) || listeners.size > 0) return;
      this.#listeners.delete(watch);
      this.#inotify?.removeWatch(watch);
    };
  }

  /** Delivers the event of every change that has finished. */
  drain(): void {
    for (const chunk of this.#inotify?.read() ?? []) {
      for (const event of parseEvents(chunk)) {
        const groups = event.mask & IN.Q_OVERFLOW ? this.#listeners.values() : [this.#listeners.get(event.watch) ?? []];
        for (const listeners of groups) for (const listener of listeners) listener(event);
      }
    }
  }
}
