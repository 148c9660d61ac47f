// How the tracker lists files for a loss count.
import type { FileType } from "../../common/git/blob-id.js";
import type { UnsavedReason } from "../file-version.js";

/** The most paths in a request, and files in a reply. Either takes a few milliseconds to parse. */
export const BATCH_FILES = 1000;

/**
 * Whether undo has a file's content, or why not. `disposable`: the tracker leaves it out. `special`: a FIFO, socket or
 * device. `store`: it is part of the store itself.
 */
export type FileCoverage = "saved" | UnsavedReason | "outside" | "disposable" | "special" | "store";

export interface SurveyRequest {
  /** The same for all requests of one count. */
  readonly id: string;
  /** Absolute. Without them, the last walk goes on. */
  readonly paths?: readonly string[];
  readonly deep?: boolean;
}

/** With keys, a reply would be half as long again. */
export type SurveyedFile = readonly [
  path: string,
  type: FileType,
  ino: number,
  size: number,
  mtimeMs: number,
  ctimeMs: number,
  birthtimeMs: number,
  id: string | null,
  coverage: FileCoverage | null,
];

export interface SurveyBatch {
  readonly files: readonly SurveyedFile[];
  /** Something could not be read, so there may be more files. */
  readonly hasDoubt: boolean;
  readonly isDone: boolean;
}
