// Reads git's index file, versions 2 to 4 (gitformat-index(5)). `git ls-files` takes ten times as long.
import { createHash } from "node:crypto";
import type { Stats } from "node:fs";
import { bytesOfPath, nameFromBytes } from "../fs/file-names.js";
import { readBitmap } from "./index-bitmap.js";

const HEADER_BYTES = 12;
/** The offsets in an entry. The cached stat data surrounds the mode. */
const AT = { ctime: 0, mtime: 8, ino: 20, mode: 24, size: 36, id: 40 };
const ID_SIZES = [20, 32];
const FLAG = { assumeUnchanged: 0x8000, extended: 0x4000, stage: 0x3000, length: 0xfff };
const EXTENDED_FLAG = { skipWorktree: 0x4000, intentToAdd: 0x2000 };
const MAX_PATHS_BYTES = 2 ** 28;
const ASCII = /^[\0-\x7f]*$/;

export const GIT_MODE = { executable: 0o100755, submodule: 0o160000, sparseDirectory: 0o40000 };

/** Git sorts paths by their bytes, and so does JavaScript when each character is one byte. */
export const indexKeyOf = (path: string): string => (ASCII.test(path) ? path : bytesOfPath(path).toString("latin1"));

export const pathOfIndexKey = (key: string): string =>
  ASCII.test(key) ? key : nameFromBytes(Buffer.from(key, "latin1"));

type CachedStats = Pick<Stats, "ino" | "size" | "mtimeMs" | "ctimeMs">;

/** Entries are addressed by position, and paths are `indexKeyOf` a path from the root of the work tree. */
export class GitIndexFile {
  private constructor(
    private readonly bytes: Buffer,
    /** 20 for SHA-1, 32 for SHA-256. */
    readonly idBytes: number,
    private readonly offsets: Uint32Array,
    /** It is `bytes` itself, unless the paths had to be put together. */
    private readonly paths: Buffer,
    /** The start and the end of each entry's path. */
    private readonly pathBounds: Uint32Array,
    /** Where the extensions start. */
    private readonly end: number,
  ) {}

  /** Undefined if `bytes` is not an index. The file does not say which hash it uses, but only one fits its lengths. */
  static parse(bytes: Buffer): GitIndexFile | undefined {
    if (bytes.length < HEADER_BYTES || bytes.toString("latin1", 0, 4) !== "DIRC") return undefined;
    for (const idBytes of ID_SIZES) {
      const index = GitIndexFile.#parse(bytes, idBytes);
      if (index) return index;
    }
    return undefined;
  }

  static #parse(bytes: Buffer, idBytes: number): GitIndexFile | undefined {
    const [version, count] = [bytes.readUInt32BE(4), bytes.readUInt32BE(8)];
    if (version < 2 || version > 4 || count * (AT.id + idBytes) > bytes.length) return undefined;
    const [offsets, pathBounds] = [new Uint32Array(count), new Uint32Array(2 * count)];
    // A version 4 entry of 64 bytes can stand for a path of 4,096. Pages that are never written cost no memory.
    const paths = version === 4 ? Buffer.allocUnsafeSlow(Math.min(bytes.length * 64, MAX_PATHS_BYTES)) : bytes;
    let [at, pathStart, pathEnd] = [HEADER_BYTES, 0, 0];
    for (let entry = 0; entry < count; entry++) {
      const start = at;
      const flagsAt = at + AT.id + idBytes;
      if (flagsAt + 2 > bytes.length) return undefined;
      const flags = bytes.readUInt16BE(flagsAt);
      at = flagsAt + (flags & FLAG.extended ? 4 : 2);
      if (version === 4) {
        let dropped = -1;
        do dropped = (dropped + 1) * 128 + ((bytes[at] ?? 0) & 0x7f);
        while ((bytes[at++] ?? 0) & 0x80);
        const shared = pathEnd - pathStart - dropped;
        if (shared < 0) return undefined;
        paths.copyWithin(pathEnd, pathStart, pathStart + shared);
        [pathStart, pathEnd] = [pathEnd, pathEnd + shared];
        for (let byte = bytes[at]; byte; byte = bytes[++at]) paths[pathEnd++] = byte;
      } else {
        pathStart = at;
        while (bytes[at]) at++;
        pathEnd = at;
      }
      if (pathEnd > paths.length || Math.min(pathEnd - pathStart, FLAG.length) !== (flags & FLAG.length))
        return undefined;
      at = version === 4 ? at + 1 : start + ((at - start + 8) & ~7);
      offsets[entry] = start;
      pathBounds[2 * entry] = pathStart;
      pathBounds[2 * entry + 1] = pathEnd;
    }
    let checksumAt = at;
    while (checksumAt + 8 + idBytes <= bytes.length) checksumAt += 8 + bytes.readUInt32BE(checksumAt + 4);
    if (checksumAt + idBytes !== bytes.length) return undefined;
    return new GitIndexFile(bytes, idBytes, offsets, paths, pathBounds, at);
  }

  get count(): number {
    return this.offsets.length;
  }

  get memoryBytes(): number {
    const pathBytes = this.paths === this.bytes ? 0 : (this.pathBounds.at(-1) ?? 0);
    return this.bytes.length + pathBytes + this.offsets.byteLength + this.pathBounds.byteLength;
  }

  /** Some directories outside the sparse checkout may be single entries. */
  get isSparse(): boolean {
    return this.#extension("sdir") !== undefined;
  }

  /** For a split index, the name of the file beside it that has most of the entries. */
  get sharedIndex(): string | undefined {
    const at = this.#extension("link");
    const id = at === undefined ? "" : this.bytes.toString("hex", at, at + this.idBytes);
    return /[^0]/.test(id) ? `sharedindex.${id}` : undefined;
  }

  /** The whole index that a split index and its shared index stand for. Throws if it is damaged. */
  mergedWith(shared: GitIndexFile): GitIndexFile {
    const deleted = readBitmap(this.bytes, (this.#extension("link") ?? 0) + this.idBytes, shared.count);
    const replaced = readBitmap(this.bytes, deleted.end, shared.count).bits;
    const [offsets, paths, pathBounds]: [number[], string[], number[]] = [[], [], []];
    const add = (offset: number, path: string): void => {
      offsets.push(offset);
      paths.push(path);
      const start = pathBounds.at(-1) ?? 0;
      pathBounds.push(start, start + path.length);
    };
    const ownOffset = (position: number): number => shared.bytes.length + this.#offsetOf(position);
    // Its own entries are the replacements, which have no path, and then the additions.
    let [replacement, addition] = [0, replaced.reduce((sum, bit) => sum + bit, 0)];
    if (addition > this.count || shared.idBytes !== this.idBytes) throw new Error("the split index is damaged");
    for (let position = 0; position < shared.count; position++) {
      const path = shared.pathAt(position);
      const offset = replaced[position] ? ownOffset(replacement++) : shared.#offsetOf(position);
      for (; addition < this.count && this.pathAt(addition) <= path; addition++)
        add(ownOffset(addition), this.pathAt(addition));
      // An addition with the same path also replaces it.
      const isAddedAgain = paths.at(-1) === path && shared.#isMerged(position);
      if (!deleted.bits[position] && !isAddedAgain) add(offset, path);
    }
    for (; addition < this.count; addition++) add(ownOffset(addition), this.pathAt(addition));
    const bytes = Buffer.concat([shared.bytes, this.bytes]);
    const [at, bounds] = [Uint32Array.from(offsets), Uint32Array.from(pathBounds)];
    return new GitIndexFile(bytes, this.idBytes, at, Buffer.from(paths.join(""), "latin1"), bounds, bytes.length);
  }

  pathAt(position: number): string {
    return this.paths.toString("latin1", this.pathBounds[2 * position] ?? 0, this.pathBounds[2 * position + 1] ?? 0);
  }

  idAt(position: number): string {
    const at = this.#offsetOf(position) + AT.id;
    return this.bytes.toString("hex", at, at + this.idBytes);
  }

  modeAt(position: number): number {
    return this.bytes.readUInt32BE(this.#offsetOf(position) + AT.mode);
  }

  /** Whether git compares the file with this entry. It is not assume-unchanged or skip-worktree. */
  isChecked(position: number): boolean {
    const isAssumed = (this.#flagsAt(position) & FLAG.assumeUnchanged) !== 0;
    return !isAssumed && (this.#extendedFlagsAt(position) & EXTENDED_FLAG.skipWorktree) === 0;
  }

  /** The first position whose path is not before `key`. */
  lowerBound(key: string): number {
    let [low, high] = [0, this.count];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.pathAt(middle) < key) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  positionOf(key: string): number | undefined {
    const position = this.lowerBound(key);
    return position < this.count && this.pathAt(position) === key ? position : undefined;
  }

  /** The positions of everything under a directory, which is "" for the root. `0` is the character after `/`. */
  rangeUnder(directory: string): [from: number, to: number] {
    return directory ? [this.lowerBound(`${directory}/`), this.lowerBound(`${directory}0`)] : [0, this.count];
  }

  /** The positions of a path's entries, of which a conflict has several, and of everything under it. */
  *positionsWithin(key: string): Generator<number> {
    for (const [from, to] of [[this.lowerBound(key), this.lowerBound(`${key}\0`)] as const, this.rangeUnder(key)])
      for (let position = from; position < to; position++) yield position;
  }

  /** Whether a directory above `key` is a single entry of a sparse index, which does not list its files. */
  isInSparseDirectory(key: string): boolean {
    const position = this.lowerBound(`${key}\0`) - 1;
    return position >= 0 && this.modeAt(position) === GIT_MODE.sparseDirectory && key.startsWith(this.pathAt(position));
  }

  /** The positions of the entries directly in a directory, by name. */
  filesIn(directory: string): Map<string, number> {
    const files = new Map<string, number>();
    const prefix = directory && `${directory}/`;
    for (let [position, end] = this.rangeUnder(directory); position < end; position++) {
      const name = this.pathAt(position).slice(prefix.length);
      const slash = name.indexOf("/");
      if (slash < 0) files.set(name, position);
      else position = Math.max(position, this.lowerBound(`${prefix}${name.slice(0, slash)}0`) - 1);
    }
    return files;
  }

  /** Whether the file has the entry's content. One that changed in the clock tick of the index may have changed again. */
  isUnchanged(position: number, stats: CachedStats, indexWrittenMs: number): boolean {
    const isIntended = (this.#extendedFlagsAt(position) & EXTENDED_FLAG.intentToAdd) !== 0;
    return stats.ctimeMs < indexWrittenMs && !isIntended && this.#isMerged(position) && this.hasStats(position, stats);
  }

  /** Whether the file's stat data is what git last saw. */
  hasStats(position: number, stats: CachedStats): boolean {
    const at = this.#offsetOf(position);
    const isSameInode = this.bytes.readUInt32BE(at + AT.ino) === stats.ino >>> 0;
    return isSameInode && this.#isTime(at + AT.ctime, stats.ctimeMs) && this.hasSizeAndTime(position, stats);
  }

  /** A weaker test, which a file still passes after a `chmod` or a move. */
  hasSizeAndTime(position: number, { size, mtimeMs }: CachedStats): boolean {
    const at = this.#offsetOf(position);
    return this.bytes.readUInt32BE(at + AT.size) === size && this.#isTime(at + AT.mtime, mtimeMs);
  }

  /** Equal for two indexes that differ only in their caches, as after `git status`. */
  stagedDigest(): string {
    const { bytes, paths, pathBounds } = this;
    const hash = createHash("sha256").update(`${this.sharedIndex}`);
    const batch = new Uint8Array(64 * 1024);
    let length = 0;
    // A call of `update` or `copy` for each field would take five times as long.
    const add = (source: Buffer, from: number, to: number): void => {
      for (let at = from; at < to; at++) {
        batch[length++] = source[at] as number;
        if (length < batch.length) continue;
        hash.update(batch);
        length = 0;
      }
    };
    for (const [position, at] of this.offsets.entries()) {
      add(bytes, at + AT.mode, at + AT.mode + 4);
      add(bytes, at + AT.id, at + AT.id + this.idBytes + (this.#flagsAt(position) & FLAG.extended ? 4 : 2));
      add(paths, pathBounds[2 * position] as number, pathBounds[2 * position + 1] as number);
    }
    return hash.update(batch.subarray(0, length)).digest("hex");
  }

  /** Where its data starts. */
  #extension(signature: string): number | undefined {
    const { bytes, idBytes } = this;
    for (let at = this.end; at + 8 + idBytes <= bytes.length; at += 8 + bytes.readUInt32BE(at + 4))
      if (bytes.toString("latin1", at, at + 4) === signature) return at + 8;
    return undefined;
  }

  #isTime(at: number, ms: number): boolean {
    return Math.abs(this.bytes.readUInt32BE(at) * 1e3 + this.bytes.readUInt32BE(at + 4) / 1e6 - ms) < 0.001;
  }

  #isMerged(position: number): boolean {
    return (this.#flagsAt(position) & FLAG.stage) === 0;
  }

  #flagsAt(position: number): number {
    return this.bytes.readUInt16BE(this.#offsetOf(position) + AT.id + this.idBytes);
  }

  #extendedFlagsAt(position: number): number {
    const at = this.#offsetOf(position) + AT.id + this.idBytes + 2;
    return this.#flagsAt(position) & FLAG.extended ? this.bytes.readUInt16BE(at) : 0;
  }

  #offsetOf(position: number): number {
    return this.offsets[position] as number;
  }
}
