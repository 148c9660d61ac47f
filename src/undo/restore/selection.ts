import { GateError } from "../../common/errors.js";
import { printable } from "../../common/text/printable.js";
import type { FileChange } from "../file-version.js";
import { gitDirectoryAround } from "../git-paths.js";
import { isSelected, netChangesOf, noSuchChange, summaryOf } from "../history.js";
import { isIndexRefresh } from "../index-refresh.js";
import type { UndoSelection } from "../protocol.js";
import type { ChangeRecord } from "../store/change-log.js";
import type { Store } from "../store/store.js";

/** The recorded changes that an undo takes back. Paths are absolute. */
export interface SelectedChanges {
  /** Newest first. */
  readonly records: readonly ChangeRecord[];
  /** What they did to each selected path, newest first. */
  readonly histories: ReadonlyMap<string, readonly FileChange[]>;
  /** The same for their other paths. */
  readonly unselected: ReadonlyMap<string, readonly FileChange[]>;
  /** The `.git` directories in which something else has changed since, or that are only partly selected. */
  readonly mixedRepositories: ReadonlySet<string>;
}

function recordsFor({ changes }: Store, { id, since, principal, paths }: UndoSelection): ChangeRecord[] {
  const records: ChangeRecord[] = [];
  for (const record of changes.find({ id, since, principal })) {
    if (record.origin.kind === "outside" && !id) continue;
    if (since !== undefined && record.parts.some(({ files }) => files.some(({ path }) => isSelected(path, paths)))) {
      records.push(record);
    } else if (netChangesOf(record).some(({ path }) => isSelected(path, paths))) return [record];
  }
  if (records.length > 0) return records;
  const [named] = id ? changes.find({ id, principal }) : [];
  if (id && !named) throw noSuchChange(id);
  const beside = named && summaryOf(named).overlaps.at(-1)?.id;
  const subject = id ? `Change ${printable(id)} did not change` : "No recorded command has changed";
  const object = paths ? paths.map(printable).join(" or ") : "a file";
  const why = `${subject} ${object}${since === undefined ? "" : " since then"}.`;
  const next = beside && `Its work may be part of ${beside}, which ran at the same time.`;
  throw new GateError("not_found", { what: "There is nothing to undo.", why, next });
}

export function selectChanges(store: Store, selection: UndoSelection): SelectedChanges {
  const { workspace } = store.settings;
  const absolute = (path: string): string => (path === "." ? workspace : `${workspace}/${path}`);
  const records = recordsFor(store, selection);
  const parts = records.flatMap((record) => record.parts).sort((one, other) => other.at - one.at);
  const [histories, unselected] = [new Map<string, FileChange[]>(), new Map<string, FileChange[]>()];
  const mixedRepositories = new Set<string>();
  const noteMixed = (path: string): unknown =>
    mixedRepositories.add(gitDirectoryAround(absolute(path), workspace) ?? "");
  for (const change of parts.flatMap(({ files }) => files)) {
    const into = isSelected(change.path, selection.paths) ? histories : unselected;
    if (into === unselected) noteMixed(change.path);
    const path = absolute(change.path);
    if (!into.get(path)?.push(change)) into.set(path, [change]);
  }
  const ids = new Set(records.map(({ origin }) => origin.id));
  const others = [...store.changes.find({ since: parts.at(-1)?.at })].filter(({ origin }) => !ids.has(origin.id));
  const later = others.flatMap((record) => record.parts).sort((one, other) => one.at - other.at);
  // A later change that has itself been undone needs nothing.
  for (const change of netChangesOf({ parts: later }))
    if (!isIndexRefresh(store.objects, change)) noteMixed(change.path);
  return { records, histories, unselected, mixedRepositories };
}
