import {
  type BigIntStats,
  fdatasyncSync,
  fstatSync,
  lstatSync,
  readdirSync,
  readFileSync,
  readlinkSync,
} from "node:fs";
import { sha256 } from "../../common/digests.js";
import { systemCodeOf, tryOrUndefined } from "../../common/errors.js";
import { fsPath, nameFromBytes } from "../../common/fs/file-names.js";
import { withDescriptor } from "../../common/fs/regular-files.js";
import { indexIn } from "../../common/git/index-cache.js";
import { GIT_MODE, pathOfIndexKey } from "../../common/git/index-file.js";
import { makeRoomForIndex } from "../index-refresh.js";
import { enter, leave, nameOf, openToRead, parentOf, setPermissions } from "../working-directory.js";
import { type Item, itemOf } from "./item.js";

export const MAX_ITEM_BYTES = 1024 * 1024;
export const MAX_HASHED_BYTES = 64 * 1024 * 1024;
/** Timestamps are as coarse as the kernel's tick, so a file this young can change again and keep them. */
export const RACY_MS = 20;
/** Linux writes a dirty page back within 35 s. */
const DIRTY_MS = 40_000;

interface Listing {
  readonly folder: string;
  readonly test: RegExp;
  readonly names: string;
  stamp: string | undefined;
}

export const lstatOf = (path: string): BigIntStats | undefined =>
  tryOrUndefined(() => lstatSync(fsPath(path), { bigint: true, throwIfNoEntry: false }));

const fullStamp = (stats: BigIntStats | undefined): string =>
  stats ? `${stats.ino} ${stats.mode} ${stats.size} ${stats.ctimeNs}` : "";

/** A folder's other entries come and go, and are no reason to scan again. */
const stampOf = (stats: BigIntStats | undefined): string =>
  stats?.isDirectory() ? `${stats.ino} ${stats.mode}` : fullStamp(stats);

const isRacy = (stats: BigIntStats | undefined): boolean =>
  !!stats && Math.abs(Date.now() - Number(stats.ctimeMs)) < RACY_MS;

const settledStamp = (stats: BigIntStats | undefined): string | undefined =>
  isRacy(stats) ? undefined : fullStamp(stats);

export const namesIn = (folder: string): string[] =>
  readdirSync(fsPath(folder), { encoding: "buffer" }).map(nameFromBytes).sort();

/** The tracker is outside the sandbox, so a folder that has just become a symlink must not lead it to a hidden file. */
function inParent<T>(path: string, work: (name: string) => T): T {
  try {
    enter(parentOf(path));
    return work(nameOf(path));
  } finally {
    leave();
  }
}

const chmod = (path: string, mode: number): void =>
  tryOrUndefined(() => inParent(path, (name) => setPermissions(name, mode)));

export const readContent = (path: string): Buffer =>
  withDescriptor(inParent(path, openToRead), (descriptor) => {
    const stats = fstatSync(descriptor);
    if (!stats.isFile() || stats.size > MAX_HASHED_BYTES) throw new Error(`${path} is not a small regular file`);
    // A write to a page that is still dirty is not counted in /proc/PID/io, which is the evidence on idle shells.
    if (process.platform === "linux" && Date.now() - stats.ctimeMs < DIRTY_MS)
      tryOrUndefined(() => fdatasyncSync(descriptor));
    return readFileSync(descriptor);
  });

function readItem(path: string, stats: BigIntStats): Item {
  const mode = Number(stats.mode) & 0o777;
  const readLink = (name: string): Buffer => readlinkSync(fsPath(name), "buffer");
  if (stats.isSymbolicLink()) return itemOf("symlink", mode, inParent(path, readLink));
  if (!stats.isFile() || stats.size > MAX_HASHED_BYTES) return itemOf("opaque", mode, Buffer.from(fullStamp(stats)));
  const content = readContent(path);
  return content.length > MAX_ITEM_BYTES
    ? itemOf("opaque", mode, Buffer.from(sha256(content)))
    : itemOf("file", mode, content);
}

/**
 * The submodules in a repository's index, or undefined if that cannot be read. `git status` runs git in each, even in a
 * disposable folder.
 */
function gitlinksIn(gitDirectory: string, replacedBytes = 0): string[] | undefined {
  makeRoomForIndex(replacedBytes);
  const index = indexIn(gitDirectory);
  const found: string[] = [];
  const file = index?.file;
  for (let position = 0; file && position < file.count; position++)
    if (file.modeAt(position) === GIT_MODE.submodule) found.push(pathOfIndexKey(file.pathAt(position)));
  return index && found;
}

export function readItemAt(path: string): Item | undefined {
  const stats = lstatOf(path);
  return stats && !stats.isDirectory() ? readItem(path, stats) : undefined;
}

/** Reads the disk for one scan, and remembers what it saw, so that a few `lstat` calls tell whether that still holds. */
export class DiskView {
  /** Each path that exists, and whether it is a folder. */
  readonly present = new Map<string, boolean>();
  readonly #tests = new Map<string, RegExp[]>();
  readonly #stamps = new Map<string, string | undefined>();
  /** By index file. Git rewrites that all the time, so only its submodules are compared. */
  readonly #gitlinks = new Map<string, { readonly paths: string | undefined; stamp: string | undefined }>();
  readonly #listings: Listing[] = [];
  readonly #names = new Map<string, { names: string[]; stamp: string | undefined }>();
  readonly #opened = new Map<string, number>();

  constructor(private readonly isGuarded: (path: string) => boolean) {}

  /** An event for a change of attributes may be the scan's own doing, so the stamp decides. */
  isAffectedBy(path: string, isAttributes: boolean): boolean {
    if (this.#hasOtherGitlinks(path)) return true;
    return this.#stamps.has(path) && (!isAttributes || this.#stamps.get(path) !== stampOf(lstatOf(path)));
  }

  /** Whether the scan would have followed this name, had it been there. */
  lists(folder: string, name: string): boolean {
    return !this.#stamps.has(`${folder}/${name}`) && !!this.#tests.get(folder)?.some((test) => test.test(name));
  }

  wasClosed(path: string): boolean {
    return this.#opened.has(path);
  }

  stat(path: string): BigIntStats | undefined {
    const stats = lstatOf(path);
    if (!this.isGuarded(path)) return stats;
    if (!this.#stamps.has(path))
      this.#stamps.set(path, isRacy(stats) && !stats?.isDirectory() ? undefined : stampOf(stats));
    if (stats && !stats.isSymbolicLink()) this.present.set(path, stats.isDirectory());
    if (stats) this.#open(path, stats);
    return stats;
  }

  list(folder: string, test: RegExp): string[] {
    const listed = this.#names.get(folder) ?? {
      stamp: settledStamp(lstatOf(folder)),
      names: tryOrUndefined(() => namesIn(folder)) ?? [],
    };
    this.#names.set(folder, listed);
    const names = listed.names.filter((name) => test.test(name));
    this.#tests.set(folder, [...(this.#tests.get(folder) ?? []), test]);
    this.#listings.push({ folder, test, names: names.join("/"), stamp: listed.stamp });
    return names;
  }

  gitlinks(gitDirectory: string): string[] | undefined {
    const index = `${gitDirectory}/index`;
    const stamp = settledStamp(lstatOf(index));
    const paths = gitlinksIn(gitDirectory);
    this.#gitlinks.set(index, { paths: paths?.join("\0"), stamp });
    return paths;
  }

  /** Undefined if it has just gone. */
  read(path: string, stats: BigIntStats): Item | undefined {
    try {
      return readItem(path, stats);
    } catch (error) {
      return systemCodeOf(error) === "ENOENT" ? undefined : itemOf("opaque", 0, Buffer.from(fullStamp(stats)));
    }
  }

  /** Gives back the modes that the scan had to widen. */
  close(): void {
    this.#names.clear();
    for (const [path, mode] of [...this.#opened].reverse()) chmod(path, mode);
    // Those changes of mode must not count as a reason to scan again.
    for (const path of this.#opened.keys()) this.#stamps.set(path, stampOf(lstatOf(path)));
    for (const listing of this.#listings)
      if (this.#opened.has(listing.folder)) listing.stamp = fullStamp(lstatOf(listing.folder));
    this.#opened.clear();
  }

  isCurrent(): boolean {
    for (const [path, stamp] of this.#stamps) if (stampOf(lstatOf(path)) !== stamp) return false;
    if ([...this.#gitlinks.keys()].some((index) => this.#hasOtherGitlinks(index))) return false;
    const fresh = new Map<string, string[] | undefined>();
    return this.#listings.every((listing) => {
      const { folder, test } = listing;
      const stats = lstatOf(folder);
      if (fullStamp(stats) === listing.stamp) return true;
      if (!fresh.has(folder))
        fresh.set(
          folder,
          tryOrUndefined(() => namesIn(folder)),
        );
      const names = fresh.get(folder)?.filter((name) => test.test(name));
      if (names?.join("/") !== listing.names) return false;
      listing.stamp = settledStamp(stats);
      return true;
    });
  }

  #hasOtherGitlinks(index: string): boolean {
    const known = this.#gitlinks.get(index);
    const stats = known && lstatOf(index);
    if (!known || known.stamp === fullStamp(stats)) return false;
    const stamp = settledStamp(stats);
    if (gitlinksIn(parentOf(index), Number(stats?.size ?? 0))?.join("\0") !== known.paths) return true;
    known.stamp = stamp;
    return false;
  }

  /** Git runs a hook from a folder that cannot be listed, so a mode must not hide anything from its owner's scan. */
  #open(path: string, stats: BigIntStats): void {
    const mode = Number(stats.mode) & 0o7777;
    const needed = stats.isDirectory() ? 0o500 : stats.isFile() ? 0o400 : 0;
    const user = process.geteuid?.();
    if ((mode & needed) === needed || user === 0 || Number(stats.uid) !== user) return;
    chmod(path, mode | needed);
    this.#opened.set(path, mode);
  }
}
