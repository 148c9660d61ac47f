// Reads the change log for people: what each command changed in all, and the contents for a diff.
import { isUtf8 } from "node:buffer";
import { GateError } from "../common/errors.js";
import { printable } from "../common/text/printable.js";
import {
  changeKindOf,
  type FileChange,
  type FileVersion,
  hasSameContent,
  isDirectory,
  unsavedReasonOf,
} from "./file-version.js";
import type { ArgumentsOf, ChangedPath, ContentChange, FileContent, ListedChange } from "./protocol.js";
import type { ChangeRecord } from "./store/change-log.js";
import type { Store } from "./store/store.js";

const MAX_TEXT_BYTES = { file: 1024 * 1024, total: 16 * 1024 * 1024 };

const byPath = (one: { path: string }, other: { path: string }): number => (one.path < other.path ? -1 : 1);

export const noSuchChange = (id: string): GateError =>
  new GateError("not_found", {
    what: `There is no change "${printable(id)}" in this workspace.`,
    next: "It may be older than undo.retain_days.",
  });

/** Whether `path` is one of `selected`, or under one. */
export const isSelected = (path: string, selected: readonly string[] | undefined): boolean =>
  selected?.some((other) => other === "." || path === other || path.startsWith(`${other}/`)) ?? true;

/** Each path from its first version to its last, unless those are the same. */
export function netChangesOf({ parts }: Pick<ChangeRecord, "parts">): FileChange[] {
  const net = new Map<string, FileChange>();
  for (const { path, before, after } of parts.flatMap(({ files }) => files))
    net.set(path, { path, before: net.has(path) ? net.get(path)?.before : before, after });
  return [...net.values()].filter(changeKindOf).sort(byPath);
}

/** A directory that came or went with its files is not worth a line of its own. */
function withoutImplied(changes: readonly FileChange[]): FileChange[] {
  const parents = new Set(changes.map(({ path }) => (path.includes("/") ? path.slice(0, path.lastIndexOf("/")) : ".")));
  return changes.filter(
    ({ path, before, after }) => (before && after) || !isDirectory(before ?? after) || !parents.has(path),
  );
}

export const changedPathsOf = (changes: readonly FileChange[]): ChangedPath[] =>
  withoutImplied(changes).map((change) => {
    const { path, before, after } = change;
    const unsaved = before && !(after && hasSameContent(before, after)) ? unsavedReasonOf(before) : undefined;
    return { path, change: changeKindOf(change) ?? "modified", ...(unsaved && { unsaved }) };
  });

export function summaryOf({ origin, parts }: ChangeRecord): Omit<ListedChange, "files"> {
  const overlaps = new Map(parts.flatMap((part) => part.overlaps).map((other) => [other.id, other]));
  return {
    ...origin,
    endedAt: Math.floor(parts.at(-1)?.at ?? origin.startedAt),
    overlaps: [...overlaps.values()],
    isBackground: parts.some((part) => part.isBackground),
  };
}

export function listChanges({ changes }: Store, { includeOutside, ...filter }: ArgumentsOf<"list">): ListedChange[] {
  const listed: ListedChange[] = [];
  for (const record of changes.find(filter)) {
    if (record.origin.kind === "outside" && !includeOutside && !filter.id) continue;
    const files = changedPathsOf(netChangesOf(record));
    if (files.length > 0 || filter.id) listed.push({ ...summaryOf(record), files });
  }
  if (filter.id && listed.length === 0) throw noSuchChange(filter.id);
  return listed;
}

export function contentsOf({ changes, objects }: Store, { id, paths }: ArgumentsOf<"contents">): ContentChange[] {
  const [record] = changes.find({ id });
  if (!record) throw noSuchChange(id);
  let room = MAX_TEXT_BYTES.total;
  function contentOf(version: FileVersion | undefined): FileContent | undefined {
    if (!version) return undefined;
    const { mode, size } = version;
    const omitted = unsavedReasonOf(version) ?? (size > Math.min(MAX_TEXT_BYTES.file, room) ? "too_long" : undefined);
    if (omitted || isDirectory(version)) return { mode, size, omitted };
    const bytes = objects.read(version.id);
    if (!bytes || bytes.includes(0) || !isUtf8(bytes)) return { mode, size, omitted: bytes ? "binary" : "lost" };
    room -= size;
    return { mode, size, text: bytes.toString() };
  }
  return withoutImplied(netChangesOf(record))
    .filter(({ path }) => isSelected(path, paths))
    .map(({ path, before, after }) => ({
      path,
      before: contentOf(before),
      after: contentOf(after),
      isMetadataOnly: !!before && !!after && hasSameContent(before, after),
    }));
}
