import { closeSync, fstatSync, openSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { systemCodeOf } from "../../common/errors.js";
import { withDescriptor } from "../../common/fs/regular-files.js";
import { CONTENT_STATES, type ContentState, type FileVersion, isDirectory } from "../file-version.js";
import { nameOf, parentOf, pathIn } from "../working-directory.js";
import { jsonLine, readJsonLines } from "./json-lines.js";
import { diskBytesOf } from "./object-store.js";

export interface IndexEntry extends FileVersion {
  /** 0 if the file was read in the clock tick of its last write, so that another write could go unnoticed. */
  readonly ctimeMs: number;
}

const FORMAT_VERSION = 1;

/** Each entry is packed into a string of this many bytes. As objects, 200,000 of them would take twice the memory. */
const ROW_BYTES = 64;
const AT = { size: 0, mtime: 8, ctime: 16, ino: 24, uid: 32, gid: 36, mode: 40, state: 42, hasId: 43, id: 44 };
const REMOVED = "\0".repeat(ROW_BYTES);
const row = Buffer.alloc(ROW_BYTES);
const fields = new DataView(row.buffer, row.byteOffset);

function pack({ size, mtimeMs, ctimeMs, ino, uid, gid, mode, state, id }: IndexEntry): string {
  fields.setFloat64(AT.size, size);
  fields.setFloat64(AT.mtime, mtimeMs);
  fields.setFloat64(AT.ctime, ctimeMs);
  fields.setFloat64(AT.ino, ino);
  fields.setUint32(AT.uid, uid);
  fields.setUint32(AT.gid, gid);
  fields.setUint16(AT.mode, mode);
  row[AT.state] = CONTENT_STATES.indexOf(state);
  row[AT.hasId] = id ? 1 : 0;
  if (id) row.write(id, AT.id, "hex");
  return row.toString("latin1");
}

const stateOf = (packed: string): ContentState => CONTENT_STATES[packed.charCodeAt(AT.state)] ?? "lost";

function unpack(packed: string): IndexEntry {
  row.write(packed, "latin1");
  return {
    mode: fields.getUint16(AT.mode),
    uid: fields.getUint32(AT.uid),
    gid: fields.getUint32(AT.gid),
    size: fields.getFloat64(AT.size),
    ino: fields.getFloat64(AT.ino),
    mtimeMs: fields.getFloat64(AT.mtime),
    ctimeMs: fields.getFloat64(AT.ctime),
    id: row[AT.hasId] ? row.toString("hex", AT.id) : undefined,
    state: stateOf(packed),
  };
}

function savedBytesOf(packed: string | undefined): number {
  if (packed === undefined || stateOf(packed) !== "saved") return 0;
  row.write(packed, "latin1");
  return diskBytesOf(fields.getFloat64(AT.size));
}

type Rows = Map<string, string>;

/**
 * The last known state of every tracked path, by absolute directory and name. Its file is a snapshot followed by
 * updates, so that after a crash or a restart the tracker still knows what was there before.
 */
export class FileIndex {
  size = 0;
  /** The disk space of the saved entries' contents, counting duplicates. */
  savedBytes = 0;
  readonly counts = Object.fromEntries(CONTENT_STATES.map((state) => [state, 0])) as Record<ContentState, number>;
  readonly #directories = new Map<string, Rows>();
  readonly #file: string;
  /** Undefined until the file has a snapshot. */
  #log: { readonly descriptor: number; readonly unwritten: Map<string, Rows>; rows: number } | undefined;

  /** `scope` identifies which paths are tracked. */
  constructor(
    store: string,
    private readonly scope: string,
  ) {
    this.#file = `${store}/index`;
  }

  get fileBytes(): number {
    return this.#log ? fstatSync(this.#log.descriptor).size : 0;
  }

  get(directory: string, name: string): IndexEntry | undefined {
    const packed = this.#directories.get(directory)?.get(name);
    return packed === undefined ? undefined : unpack(packed);
  }

  at(path: string): IndexEntry | undefined {
    return this.get(parentOf(path), nameOf(path));
  }

  namesIn(directory: string): string[] {
    return [...(this.#directories.get(directory)?.keys() ?? [])];
  }

  directories(): Iterable<string> {
    return this.#directories.keys();
  }

  /** Every path under a directory, parents first. */
  *under(directory: string): Generator<[path: string, entry: IndexEntry]> {
    for (const [name, packed] of this.#directories.get(directory) ?? []) {
      const found: [string, IndexEntry] = [pathIn(directory, name), unpack(packed)];
      yield found;
      if (isDirectory(found[1])) yield* this.under(found[0]);
    }
  }

  /** All entries, or those in some `states`. The index may change meanwhile. */
  *entries(states?: readonly ContentState[]): Generator<[directory: string, name: string, entry: IndexEntry]> {
    if (states?.every((state) => this.counts[state] === 0)) return;
    for (const [directory, rows] of this.#directories)
      for (const [name, packed] of rows)
        if (!states || states.includes(stateOf(packed))) yield [directory, name, unpack(packed)];
  }

  set(directory: string, name: string, entry: IndexEntry | undefined): void {
    const packed = entry ? pack(entry) : REMOVED;
    this.#apply(directory, name, packed);
    const unwritten = this.#log?.unwritten;
    unwritten?.set(directory, (unwritten.get(directory) ?? new Map()).set(name, packed));
  }

  /** `rescoped`: it was written for another scope. If it is `damaged`, the index stays empty. */
  load(): "loaded" | "rescoped" | "absent" | "damaged" {
    const lines = readJsonLines(this.#file);
    try {
      const { version, scope, size } = Object(lines.next().value);
      if (version !== FORMAT_VERSION) throw new Error("unknown version");
      let [rows, isCutShort] = [0, false];
      for (const line of lines) {
        // Only the last line can be incomplete, since a snapshot replaces the file after that.
        if (isCutShort) throw new Error("a line is damaged");
        isCutShort = line === undefined;
        if (!isCutShort) rows += this.#applyLine(line as [string, string[], string]);
      }
      // The paths that it lacks would be taken for new ones, which an undo deletes.
      if (!(rows >= size)) throw new Error("the snapshot is cut short");
      if (scope !== this.scope) return "rescoped";
      if (!isCutShort) this.#log = { descriptor: openSync(this.#file, "a"), unwritten: new Map(), rows };
      return "loaded";
    } catch (error) {
      lines.return(undefined);
      for (const [directory, name] of this.entries()) this.#apply(directory, name, REMOVED);
      return systemCodeOf(error) === "ENOENT" ? "absent" : "damaged";
    }
  }

  /** If this throws, the file is gone: with updates missing, it would blame a later command for them. */
  write(): void {
    const log = this.#log;
    try {
      if (!log || log.rows > 3 * this.size + 10_000) this.#writeSnapshot();
      else log.rows += writeRows(log.descriptor, log.unwritten);
      log?.unwritten.clear();
    } catch (error) {
      this.#close();
      for (const file of [this.#file, `${this.#file}.new`]) rmSync(file, { force: true });
      throw error;
    }
  }

  #writeSnapshot(): void {
    this.#close();
    withDescriptor(openSync(`${this.#file}.new`, "w"), (descriptor) => {
      writeFileSync(descriptor, jsonLine({ version: FORMAT_VERSION, scope: this.scope, size: this.size }));
      writeRows(descriptor, this.#directories);
    });
    renameSync(`${this.#file}.new`, this.#file);
    this.#log = { descriptor: openSync(this.#file, "a"), unwritten: new Map(), rows: this.size };
  }

  #close(): void {
    if (this.#log) closeSync(this.#log.descriptor);
    this.#log = undefined;
  }

  #applyLine([directory, names, encoded]: [string, string[], string]): number {
    const rows = Buffer.from(encoded, "base64");
    if (rows.length !== names.length * ROW_BYTES) throw new Error("a line is damaged");
    for (const [at, name] of names.entries())
      this.#apply(directory, name, rows.toString("latin1", at * ROW_BYTES, (at + 1) * ROW_BYTES));
    return names.length;
  }

  #apply(directory: string, name: string, packed: string): void {
    let rows = this.#directories.get(directory);
    if (!rows) {
      rows = new Map();
      this.#directories.set(directory, rows);
    }
    const old = rows.get(name);
    if (old !== undefined) this.#count(old, -1);
    if (packed !== REMOVED) {
      rows.set(name, packed);
      this.#count(packed, 1);
    } else rows.delete(name);
    if (rows.size === 0) this.#directories.delete(directory);
  }

  #count(packed: string, sign: 1 | -1): void {
    this.size += sign;
    this.counts[stateOf(packed)] += sign;
    this.savedBytes += sign * savedBytesOf(packed);
  }
}

const WRITE_CHARS = 64 * 1024;

/** One line for each directory. Returns the number of rows. */
function writeRows(descriptor: number, directories: ReadonlyMap<string, Rows>): number {
  let [text, count] = ["", 0];
  for (const [directory, rows] of directories) {
    text += jsonLine([
      directory,
      [...rows.keys()],
      Buffer.from([...rows.values()].join(""), "latin1").toString("base64"),
    ]);
    count += rows.size;
    if (text.length < WRITE_CHARS) continue;
    writeFileSync(descriptor, text);
    text = "";
  }
  if (text) writeFileSync(descriptor, text);
  return count;
}
