import { constants } from "node:fs";

/**
 * Where a file's content is. The order is part of the stored index.
 *
 * - `saved`: in the store.
 * - `borrowed`: in git's objects, since the file matched git's index. `linked`: a git object, kept by a hard link.
 *   Both last only until it has been copied.
 * - The others are reasons why it is nowhere. `pending`: it has not been read yet. `too_many`: a directory past the
 *   limit on files. `lost`: the store or git should have had it, and does not.
 */
export const CONTENT_STATES = [
  "saved",
  "borrowed",
  "linked",
  "pending",
  "too_large",
  "no_space",
  "unreadable",
  "too_many",
  "lost",
] as const;
export type ContentState = (typeof CONTENT_STATES)[number];
export type UnsavedReason = Exclude<ContentState, "saved" | "borrowed" | "linked">;

export const UNSAVED_REASONS: Readonly<Record<UnsavedReason, string>> = {
  pending: "not saved yet",
  too_large: "larger than undo.max_file_bytes",
  no_space: "no room in the undo store",
  unreadable: "unreadable",
  too_many: "past the limit on tracked files",
  lost: "no longer in the undo store",
};

/** A file, symlink or directory at one moment. A symlink's content is its target. */
export interface FileVersion {
  readonly mode: number;
  readonly uid: number;
  readonly gid: number;
  readonly size: number;
  readonly ino: number;
  readonly mtimeMs: number;
  /** The content's SHA-1 as a git blob, if known. */
  readonly id?: string | undefined;
  readonly state: ContentState;
  /** It starts with the content that it replaced. The index does not keep this. */
  readonly isAppended?: boolean;
}

/** Each side is absent if nothing was at the path. */
export interface FileChange {
  /** Absolute in the tracker, and relative to the workspace in a record. */
  readonly path: string;
  readonly before?: FileVersion | undefined;
  readonly after?: FileVersion | undefined;
}

export type ChangeKind = "created" | "modified" | "deleted";

export const typeOf = ({ mode }: Pick<FileVersion, "mode">): number => mode & constants.S_IFMT;
export const permissionsOf = ({ mode }: Pick<FileVersion, "mode">): number => mode & 0o7777;
export const isDirectory = (version?: Pick<FileVersion, "mode">): boolean =>
  version !== undefined && typeOf(version) === constants.S_IFDIR;
export const isSymlink = (version: Pick<FileVersion, "mode">): boolean => typeOf(version) === constants.S_IFLNK;

export const unsavedReasonOf = ({ state }: FileVersion): UnsavedReason | undefined =>
  state === "saved" || state === "borrowed" || state === "linked" ? undefined : state;

type Identity = Pick<FileVersion, "ino" | "size" | "mtimeMs">;

/** Whether it is the same file, not written in between. */
export const isUnwritten = (one: Identity, other: Identity): boolean =>
  one.ino === other.ino && one.size === other.size && one.mtimeMs === other.mtimeMs;

export function hasSameContent(one: FileVersion, other: FileVersion): boolean {
  if (typeOf(one) !== typeOf(other)) return false;
  return isDirectory(one) || (one.id && other.id ? one.id === other.id : isUnwritten(one, other));
}

/** Whether a chmod or chown leads from one to the other. Another inode may be a hard link to any other file. */
export const isSameFile = (one: FileVersion | undefined, other: FileVersion | undefined): boolean =>
  !!one && !!other && hasSameContent(one, other) && (isDirectory(one) || one.ino === other.ino);

/** Undefined if the two sides differ only in their timestamps or inode. */
export function changeKindOf({ before, after }: Omit<FileChange, "path">): ChangeKind | undefined {
  if (!before || !after) return before ? "deleted" : after && "created";
  const hasSameMetadata = before.mode === after.mode && before.uid === after.uid && before.gid === after.gid;
  return hasSameMetadata && hasSameContent(before, after) ? undefined : "modified";
}
