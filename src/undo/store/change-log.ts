import { fstatSync, ftruncateSync, lstatSync, mkdirSync, openSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { GateError, tryOrUndefined } from "../../common/errors.js";
import { withDescriptor } from "../../common/fs/regular-files.js";
import type { FileChange } from "../file-version.js";
import type { ChangeFilter, ChangeOrigin, ListedChange } from "../protocol.js";
import { jsonLine, readJsonLines } from "./json-lines.js";

const FORMAT_VERSION = 1;
/** Keeps each line, and the memory to write it, small. */
const FILES_PER_LINE = 2000;
const RECORD_NAME = /^(\d+)-([\w-]+)\.jsonl$/;

/** What one checkpoint found. A command that runs for long, or beside others, has several. */
export interface ChangePart extends Pick<ListedChange, "overlaps" | "isBackground"> {
  /** In milliseconds since the epoch. No two checkpoints have the same. */
  readonly at: number;
  /** Empty if they all went to one of the `overlaps`. */
  readonly files: readonly FileChange[];
}

export interface ChangeRecord {
  readonly origin: ChangeOrigin;
  /** Oldest first. */
  readonly parts: readonly ChangePart[];
}

export interface RecordFile {
  readonly id: string;
  readonly path: string;
  readonly size: number;
  readonly writtenAt: number;
}

const isPart = (line: unknown): line is ChangePart => {
  const { at, files, overlaps } = Object(line);
  return typeof at === "number" && Array.isArray(overlaps) && Array.isArray(files) && files.every(isFileChange);
};

/** A path that left the workspace would be restored there. */
const isFileChange = (file: unknown): boolean =>
  typeof Object(file).path === "string" && !/^\/|(?:^|\/)\.\.(?:\/|$)/.test(Object(file).path);

/** One file of JSON lines for each change: its origin with the format's version, and then its parts. */
export class ChangeLog {
  readonly #directory: string;
  #lastAt = 0;

  constructor(
    store: string,
    private readonly onDamage: () => void,
  ) {
    this.#directory = `${store}/changes`;
    mkdirSync(this.#directory, { recursive: true });
  }

  /** Returns the number of characters written. */
  append(origin: ChangeOrigin, { files, ...part }: Omit<ChangePart, "at">): number {
    const at = Math.max(Date.now(), this.#lastAt + 0.01);
    this.#lastAt = at;
    return withDescriptor(openSync(`${this.#directory}/${origin.startedAt}-${origin.id}.jsonl`, "a"), (descriptor) => {
      const { size } = fstatSync(descriptor);
      let header = size === 0 ? jsonLine({ version: FORMAT_VERSION, ...origin }) : "";
      let written = 0;
      try {
        for (let from = 0; from === 0 || from < files.length; from += FILES_PER_LINE, header = "") {
          const text = header + jsonLine({ at, ...part, files: files.slice(from, from + FILES_PER_LINE) });
          writeFileSync(descriptor, text);
          written += text.length;
        }
      } catch (error) {
        // What a full disk cut short would be taken for damage.
        ftruncateSync(descriptor, size);
        throw error;
      }
      return written;
    });
  }

  /** Newest first, by the start of the command, so that a server which keeps writing is not always the newest. */
  files(): RecordFile[] {
    return readdirSync(this.#directory)
      .flatMap((name) => {
        const [, startedAt, id] = RECORD_NAME.exec(name) ?? [];
        const path = `${this.#directory}/${name}`;
        const stats = id && lstatSync(path, { throwIfNoEntry: false });
        return stats ? { id, path, startedAt: Number(startedAt), size: stats.size, writtenAt: stats.mtimeMs } : [];
      })
      .sort((one, other) => other.startedAt - one.startedAt);
  }

  /** Undefined if nothing of it can be read. */
  read({ path, size }: RecordFile): ChangeRecord | undefined {
    if (size === 0) return undefined;
    const [header, ...lines] = tryOrUndefined(() => [...readJsonLines(path)]) ?? [];
    const { version, ...origin } = Object(header);
    if (version > FORMAT_VERSION) {
      const what = "The undo store was written by a newer ptygate.";
      throw new GateError("bad_config", { what, next: "Upgrade to use it." });
    }
    const parts = lines.filter(isPart);
    if (version !== FORMAT_VERSION || parts.length < lines.length) this.onDamage();
    return version === FORMAT_VERSION && parts.length > 0 ? { origin, parts } : undefined;
  }

  /** Newest first. With `since`, only the parts from then on. */
  *find({ id, since = 0, principal }: ChangeFilter = {}): Generator<ChangeRecord> {
    // A file's timestamp comes from a coarser clock.
    const isCandidate = (file: RecordFile): boolean => file.id === (id ?? file.id) && file.writtenAt >= since - 2000;
    for (const file of this.files().filter(isCandidate)) {
      const record = this.read(file);
      const parts = record?.parts.filter(({ at }) => at >= since) ?? [];
      if (record && parts.length > 0 && (!principal || (record.origin.principal === principal && !record.origin.by)))
        yield { origin: record.origin, parts };
    }
  }

  remove({ path }: RecordFile): void {
    rmSync(path, { recursive: true, force: true });
  }
}
