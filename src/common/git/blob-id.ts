// Git's ids of file contents. `sampleId` is any id of the repository, and shows whether it uses SHA-1 or SHA-256.
import { createHash, type Hash } from "node:crypto";
import { closeSync, constants, fstatSync, openSync, readlinkSync, readSync, type Stats } from "node:fs";

/** The most that is read from a file at once. */
export const CHUNK_BYTES = 1024 * 1024;
const SHA1_CHARS = 40;
const chunk = Buffer.allocUnsafeSlow(CHUNK_BYTES);

const blobHash = (size: number, sampleId?: string): Hash =>
  createHash(!sampleId || sampleId.length === SHA1_CHARS ? "sha1" : "sha256").update(`blob ${size}\0`);

export const blobIdOf = (content: Buffer, sampleId?: string): string =>
  blobHash(content.length, sampleId).update(content).digest("hex");

/** Up to `CHUNK_BYTES` of an open file, valid until the next read. Undefined if it ends before that. */
export const readWhole = (source: number, size: number, position = 0): Buffer | undefined =>
  readSync(source, chunk, 0, size, position) === size ? chunk.subarray(0, size) : undefined;

interface ReadOptions {
  readonly position?: number;
  readonly sampleId?: string;
  readonly onChunk?: ((bytes: Buffer) => void) | undefined;
}

/** Returns the id of `size` bytes of an open file, and yields between chunks. Undefined if the file ends before that. */
export function* readBlob(
  source: number,
  size: number,
  { position = 0, sampleId, onChunk }: ReadOptions,
): Generator<void, string | undefined, void> {
  const hash = blobHash(size, sampleId);
  for (let done = 0; done < size; ) {
    if (done > 0) yield;
    const bytes = chunk.subarray(0, readSync(source, chunk, 0, Math.min(CHUNK_BYTES, size - done), position + done));
    if (bytes.length === 0) return undefined;
    hash.update(bytes);
    onChunk?.(bytes);
    done += bytes.length;
  }
  return hash.digest("hex");
}

export type FileType = "regular" | "symlink" | "other";

export const fileTypeOf = (stats: Stats): FileType =>
  stats.isFile() ? "regular" : stats.isSymbolicLink() ? "symlink" : "other";

/** The id of a regular file or a symlink, as `lstat` found it. Undefined if it cannot be read. */
export function* blobIdAt(
  path: string | Buffer,
  { type, size }: { readonly type: FileType; readonly size: number },
  sampleId: string,
): Generator<void, string | undefined, void> {
  let source: number | undefined;
  try {
    if (type === "symlink") return blobIdOf(readlinkSync(path, "buffer"), sampleId);
    if (type !== "regular") return undefined;
    // A FIFO or a symlink may just have replaced the file.
    source = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW);
    const id = yield* readBlob(source, size, { sampleId });
    return fstatSync(source).size === size ? id : undefined;
  } catch {
    return undefined;
  } finally {
    if (source !== undefined) closeSync(source);
  }
}
