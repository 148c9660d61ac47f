// Compares a work tree with git's index without `git status` or `git diff`, which would run the repository's filters.
import { createHash, type Hash } from "node:crypto";

/** One file of `git ls-files --stage --debug -z`. Only `-v` adds the tag. */
export type ListedEntry = Record<"mode" | "blob" | "stage" | "path", string> &
  Partial<Record<"tag" | "ctime" | "ctimeNs" | "mtime" | "mtimeNs" | "ino" | "size" | "flags", string>>;

export const SUBMODULE_MODE = "160000";

/** If git ever prints its stat cache in another format, those fields are absent and every file is hashed instead. */
const ENTRY =
  /(?:(?<tag>\S) )?(?<mode>\d{6}) (?<blob>\w+) (?<stage>\d)\t(?<path>[^\0]*)\0(?: {2}ctime: (?<ctime>\d+):(?<ctimeNs>\d+)\n {2}mtime: (?<mtime>\d+):(?<mtimeNs>\d+)\n.*\tino: (?<ino>\d+)\n.*\n {2}size: (?<size>\d+)\tflags: (?<flags>\w+)\n)?/g;

export function* parseIndexListing(listing: string): Generator<ListedEntry> {
  for (const { groups } of listing.matchAll(ENTRY)) yield groups as ListedEntry;
}

/** Updated with a file's content, it gives the blob id. `sampleId` shows whether the repository uses SHA-1 or SHA-256. */
export const blobHash = (sampleId: string, size: number): Hash =>
  createHash(sampleId.length === 40 ? "sha1" : "sha256").update(`blob ${size}\0`);
