import { statfsSync } from "node:fs";
import { IN, type Inotify, parseEvents } from "../inotify.js";
import { pathIn } from "../working-directory.js";

/**
 * Why a path is compared. `written`: read it, whatever its timestamps say. `stat`: only if they have changed.
 * `attributes`: its mode, owner or times were set. `touched`: it was also opened to write, with no sign of a write.
 */
export type Suspicion = "written" | "stat" | "attributes" | "touched";

const suspicionOf = (mask: number): Suspicion =>
  mask === IN.ATTRIB ? "attributes" : mask === (IN.ATTRIB | IN.CLOSE_WRITE) ? "touched" : "written";

const FILE_MASK = IN.MODIFY | IN.ATTRIB | IN.CLOSE_WRITE | IN.DONT_FOLLOW;
const DIRECTORY_MASK =
  FILE_MASK | IN.CREATE | IN.DELETE | IN.MOVED_FROM | IN.MOVED_TO | IN.DELETE_SELF | IN.MOVE_SELF | IN.EXCL_UNLINK;

/** The `f_type` of the file systems that another machine can change with no event here. */
const SHARED_FILE_SYSTEMS = new Set(
  Object.values({
    nfs: 0x6969,
    smb: 0x517b,
    cifs: 0xff53_4d42,
    smb2: 0xfe53_4d42,
    fuse: 0x6573_5546,
    v9fs: 0x0102_1997,
    ceph: 0x00c3_6400,
    afs: 0x5346_414f,
    kafs: 0x6b41_4653,
    vboxsf: 0x786f_4256,
    lustre: 0x0bd0_0bd0,
    gfs2: 0x0116_1970,
    ocfs2: 0x7461_636f,
    dockerDesktop: 0x6a65_6a63,
  }),
);

/** Sets the inotify watches, and turns their events into paths. */
export class Watcher {
  /** The directories that inotify does not cover, which are therefore compared at every checkpoint. */
  readonly polled = new Set<string>();
  maxWatches = 0;
  /** A watch is on an inode, which has several paths if it has hard links, or has just been renamed. */
  readonly #paths = new Map<number, string[]>();
  readonly #watches = new Map<string, number>();
  readonly #isSharedByDevice = new Map<number, boolean>();

  constructor(private readonly inotify: Inotify | undefined) {}

  /** For the working directory, which is `path` on `device`. */
  watchHere(path: string, device: number): void {
    const hasRoom = this.#watches.has(path) || this.#watches.size < this.maxWatches;
    if (hasRoom && this.#add(path, ".", DIRECTORY_MASK) && !this.#isShared(device)) this.polled.delete(path);
    else this.polled.add(path);
  }

  /** A file with several hard links can be written through a directory that is not watched. */
  watchFile(directory: string, name: string): void {
    const path = pathIn(directory, name);
    const hasRoom = this.#watches.has(path) || this.#watches.size < this.maxWatches / 2;
    if (!hasRoom || !this.#add(path, name, FILE_MASK)) this.polled.add(directory);
  }

  /** A deletion there leads to a checkpoint, which notices that the store is gone. */
  watchStore(directory: string): void {
    this.inotify?.addWatch(directory, IN.DELETE | IN.MOVED_FROM | IN.MOVE_SELF);
  }

  unwatch(path: string): void {
    const watch = this.#watches.get(path);
    this.#watches.delete(path);
    this.polled.delete(path);
    if (watch === undefined) return;
    const others = this.#paths.get(watch)?.filter((other) => other !== path) ?? [];
    if (others.length > 0) this.#paths.set(watch, others);
    else if (this.#paths.delete(watch)) this.inotify?.removeWatch(watch);
  }

  /** With `hasOverflowed`, the kernel has dropped events, so any path may have changed. */
  pathsOf(events: Buffer): { paths: Map<string, Suspicion>; hasOverflowed: boolean } {
    const masks = new Map<string, number>();
    let hasOverflowed = false;
    for (const { watch, mask, name } of parseEvents(events)) {
      hasOverflowed ||= !!(mask & IN.Q_OVERFLOW);
      for (const watched of this.#paths.get(watch) ?? []) {
        const path = name ? pathIn(watched, name) : watched;
        masks.set(path, (masks.get(path) ?? 0) | (mask & ~IN.ISDIR));
      }
    }
    return { paths: new Map([...masks].map(([path, mask]) => [path, suspicionOf(mask)])), hasOverflowed };
  }

  #add(path: string, name: string, mask: number): boolean {
    const watch = this.inotify?.addWatch(name, mask);
    if (watch === this.#watches.get(path)) return watch !== undefined;
    this.unwatch(path);
    if (watch === undefined) return false;
    if (!this.#paths.get(watch)?.push(path)) this.#paths.set(watch, [path]);
    this.#watches.set(path, watch);
    return true;
  }

  #isShared(device: number): boolean {
    const isShared = this.#isSharedByDevice.get(device) ?? SHARED_FILE_SYSTEMS.has(statfsSync(".").type >>> 0);
    this.#isSharedByDevice.set(device, isShared);
    return isShared;
  }
}
