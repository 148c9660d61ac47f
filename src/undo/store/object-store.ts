import { closeSync, lstatSync, mkdirSync, openSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { systemCodeOf, tryOrUndefined } from "../../common/errors.js";
import { blobIdOf, CHUNK_BYTES, readBlob, readWhole } from "../../common/git/blob-id.js";
import { finish, type Task } from "../task.js";

const MAX_UNWRITTEN_BYTES = 512 * 1024;
const BLOCK_BYTES = 4096;

export const diskBytesOf = (size: number): number => Math.ceil(size / BLOCK_BYTES) * BLOCK_BYTES;

/**
 * File contents, each once, named by its git blob id so that it compares with git's index. Nothing is synced to disk
 * as it is written, so an object is checked by its size when it is reused, and by its hash when it is read.
 */
export class ObjectStore {
  /** The disk space of all objects. It is exact after each collection. */
  bytes = 0;
  /** Set during a collection, which must spare what is added meanwhile. */
  added: Set<string> | undefined;
  readonly #directory: string;
  readonly #temporary: string;
  #temporaries = 0;
  readonly #unwritten = new Map<string, Buffer>();
  /** How much more may be kept in memory until `flush`. */
  #unwrittenRoom = 0;

  constructor(
    store: string,
    private readonly onDamage: () => void,
  ) {
    this.#directory = `${store}/objects`;
    this.#temporary = `${store}/tmp`;
    rmSync(this.#temporary, { recursive: true, force: true });
  }

  pathOf(id: string): string {
    return `${this.#directory}/${id.slice(0, 2)}/${id.slice(2)}`;
  }

  sizeOf(id: string): number | undefined {
    return this.#unwritten.get(id)?.length ?? this.#sizeOnDisk(id);
  }

  /** Keeps a few new objects in memory until `flush`, since creating their files is half the time of a checkpoint. */
  deferWrites(): void {
    this.#unwrittenRoom = this.#unwritten.size === 0 ? MAX_UNWRITTEN_BYTES : 0;
  }

  /** What cannot be written stays in memory for the next attempt. */
  flush(): void {
    this.#unwrittenRoom = 0;
    for (const [id, content] of this.#unwritten) {
      this.#place(id, content.length, (path) => writeFileSync(path, content));
      this.#unwritten.delete(id);
    }
  }

  /** A path in the store that is free, and is deleted at the next start at the latest. */
  temporaryPath(): string {
    mkdirSync(this.#temporary, { recursive: true });
    return `${this.#temporary}/${this.#temporaries++}`;
  }

  add(content: Buffer): string {
    const id = blobIdOf(content);
    this.#unwrittenRoom -= diskBytesOf(content.length + 1);
    if (this.#unwrittenRoom >= 0) this.#unwritten.set(id, Buffer.from(content));
    else this.#place(id, content.length, (path) => writeFileSync(path, content));
    return id;
  }

  /** Adds `size` bytes of an open file. Undefined if it has shrunk. One chunk is not written if the store has it. */
  *addFrom(source: number, size: number, position = 0): Task<string | undefined> {
    if (size <= CHUNK_BYTES) {
      const content = readWhole(source, size, position);
      return content && this.add(content);
    }
    const temporary = this.temporaryPath();
    const target = openSync(temporary, "wx");
    try {
      const id = yield* readBlob(source, size, { position, onChunk: (bytes) => writeFileSync(target, bytes) });
      if (id) this.#place(id, size, (path) => renameSync(temporary, path));
      return id;
    } finally {
      closeSync(target);
      rmSync(temporary, { force: true });
    }
  }

  /** Passes on an object's bytes, and returns whether they were intact. A damaged object is removed. */
  copy(id: string, onChunk?: (bytes: Buffer) => void): boolean {
    const unwritten = this.#unwritten.get(id);
    if (unwritten) onChunk?.(unwritten);
    const size = unwritten ? undefined : this.#sizeOnDisk(id);
    if (size === undefined) return !!unwritten;
    const source = openSync(this.pathOf(id), "r");
    try {
      if (finish(readBlob(source, size, { onChunk })) === id) return true;
    } finally {
      closeSync(source);
    }
    this.remove(id, size);
    this.onDamage();
    return false;
  }

  read(id: string | undefined): Buffer | undefined {
    const content = Buffer.allocUnsafe((id && this.sizeOf(id)) || 0);
    let length = 0;
    const append = (bytes: Buffer): void => {
      length += bytes.copy(content, length);
    };
    return id && this.copy(id, append) && length === content.length ? content : undefined;
  }

  remove(id: string, size: number): void {
    rmSync(this.pathOf(id), { recursive: true, force: true });
    this.bytes -= diskBytesOf(size);
  }

  *ids(): Generator<string> {
    const namesIn = (directory: string): string[] => tryOrUndefined(() => readdirSync(directory)) ?? [];
    for (const prefix of namesIn(this.#directory))
      for (const rest of namesIn(`${this.#directory}/${prefix}`)) yield prefix + rest;
  }

  #sizeOnDisk(id: string): number | undefined {
    return tryOrUndefined(() => lstatSync(this.pathOf(id), { throwIfNoEntry: false })?.size);
  }

  #place(id: string, size: number, write: (path: string) => void): void {
    this.added?.add(id);
    if (this.#sizeOnDisk(id) === size) return;
    const path = this.pathOf(id);
    try {
      write(path);
    } catch (error) {
      if (systemCodeOf(error) !== "ENOENT") throw error;
      mkdirSync(`${this.#directory}/${id.slice(0, 2)}`, { recursive: true });
      write(path);
    }
    this.bytes += diskBytesOf(size);
  }
}
