// Puts settings into one file's text and takes them out again. Nothing here touches the disk.
import { diffChars } from "diff";
import { sha256 } from "../../common/digests.js";
import { isTable } from "../../common/plain-object.js";
import { splice } from "./edits/bracketed-list.js";
import { ConfigDocument, isSame, listAt, valueAt } from "./edits/config-document.js";
import { type Path, startsWith } from "./edits/text-editor.js";
import { launchOf } from "./server-entry.js";
import { isSatisfied, isWritten, type Setting } from "./setting.js";
import type { Change, FileRecord } from "./setup-record.js";

/** Beyond this, a replaced value comes back in a layout of ours. */
const MAX_LAYOUT_CHARS = 5000;

/** The server's entry is useless in part, so it goes whole if it was made whole and still starts ptygate. */
type Reversal = Pick<FileRecord, "made" | "changes"> & { readonly entry?: Path };

const isEmpty = (value: unknown): boolean => typeof value === "object" && Object.keys(value ?? [0]).length === 0;

const isSameTarget = (one: Change, other: Change): boolean =>
  isSame(one.path, other.path) && (one.mode !== "item" || isSame(one.value, other.value));

/** The tables and the list that hold a setting, outermost first. */
export const containersOf = ({ path, mode }: Change): Path[] =>
  path.map((_, at) => path.slice(0, at + 1)).slice(0, mode === "item" ? undefined : -1);

function apply(document: ConfigDocument, settings: readonly Setting[]): Reversal {
  const made: Path[] = [];
  const changes: Change[] = [];
  const original = document.value;
  for (const setting of settings) {
    const { path, purpose, mode, value, isLast } = setting;
    document.assertTables(path);
    if (isSatisfied(document.value, setting)) continue;
    const was = valueAt(document.value, ...path);
    made.push(...containersOf(setting).filter((container) => valueAt(document.value, ...container) === undefined));
    // In a table of the user's, a first key leaves their last line as it is.
    const parent = containersOf({ ...setting, mode: "set" }).findLast((one) => valueAt(document.value, ...one)) ?? [];
    const isFirst = !isLast && !isEmpty(valueAt(original, ...parent) ?? {});
    if (mode !== "item") document.edit((editor, text) => editor.set(text, path, value, isFirst));
    else {
      if (was === undefined) document.edit((editor, text) => editor.set(text, path, [], isFirst));
      else if (!Array.isArray(was)) throw document.errorAt(path, `${path.join(".")} must be a list. Fix or remove it.`);
      document.edit((editor, text) => editor.addItem(text, path, value));
    }
    if (!isWritten(document.value, setting)) throw document.unsafeEdit();
    changes.push({ path, purpose, mode, value, ...(mode !== "item" && was !== undefined && { was }) });
  }
  return { made, changes };
}

/** A value that the user has changed since stays. Returns the changes that were taken back. */
function revert(document: ConfigDocument, { made, changes, entry }: Reversal): Change[] {
  const remove = (path: Path): void => document.edit((editor, text) => editor.remove(text, path));
  const isOwnEntry = entry && made.some((path) => isSame(path, entry)) && launchOf(valueAt(document.value, ...entry));
  if (isOwnEntry) remove(entry);
  // An earlier command would not fit later arguments.
  const keepsLaunch = changes.some((change) => change.purpose === "launch" && !isWritten(document.value, change));
  const reverted: Change[] = [];
  for (const change of changes.toReversed()) {
    const { path, purpose, mode, value, was } = change;
    if (!isWritten(document.value, change) || (keepsLaunch && purpose === "launch")) continue;
    const index = listAt(document.value, ...path).findLastIndex((one) => isSame(one, value));
    if (mode === "item") document.edit((editor, text) => editor.removeItem(text, path, index));
    else if (was === undefined) remove(path);
    else document.edit((editor, text) => editor.set(text, path, was));
    reverted.push(change);
    for (const container of made.toReversed())
      if (startsWith(path, container) && isEmpty(valueAt(document.value, ...container))) remove(container);
  }
  for (const container of made.toReversed()) if (isEmpty(valueAt(document.value, ...container))) remove(container);
  return reverted;
}

function reverted(file: string, text: string, reversal: Reversal): ConfigDocument {
  const document = new ConfigDocument(file, text);
  revert(document, reversal);
  return document;
}

function layoutBetween(plain: string, original: string): FileRecord["layout"] {
  const parts = plain === original ? undefined : diffChars(plain, original, { maxEditLength: MAX_LAYOUT_CHARS });
  const splices: [number, number, string][] = [];
  let at = 0;
  for (const { added, removed, value } of parts ?? []) {
    if (added || removed) splices.push(added ? [at, at, value] : [at, at + value.length, ""]);
    if (!added) at += value.length;
  }
  return parts && { sha256: sha256(plain), splices };
}

/** The text without what the record lists, or undefined if the file goes too. */
export function withoutSettings(saved: string, record: FileRecord, entry?: Path): string | undefined {
  const { text } = reverted(record.file, saved, { ...record, entry });
  if (record.isNew && /^[\s{}]*$/.test(text)) return undefined;
  if (record.layout?.sha256 !== sha256(text)) return text;
  return record.layout.splices.reduceRight((result, [start, end, added]) => splice(result, [start, end], added), text);
}

/** TOML has no trace of an implied table once its last key has gone, so empty tables do not count. */
function contentOf(value: unknown): unknown {
  if (!isTable(value)) return value;
  const members = Object.entries(value).map(([key, member]) => [key, contentOf(member)]);
  return Object.fromEntries(members.filter(([, member]) => !isSame(member, {})));
}

/** `earlier` is the record of the last run. What that run added and this one does not want is taken back. */
export function withSettings(
  file: string,
  saved: string | undefined,
  settings: readonly Setting[],
  earlier?: FileRecord,
  entry?: Path,
): { text: string; record: FileRecord } {
  const document = new ConfigDocument(file, saved ?? "");
  const old = earlier?.changes.some((change) => isWritten(document.value, change)) ? earlier : undefined;
  const original = old && saved !== undefined ? withoutSettings(saved, old, entry) : saved;

  // A variable that is not set in this shell may be in the next.
  const isWanted = (change: Change): boolean =>
    change.purpose === "variables" || settings.some((setting) => isSameTarget(setting, change));
  const unwanted = old?.changes.filter((change) => !isWanted(change)) ?? [];
  const gone = revert(document, { made: old?.made ?? [], changes: unwanted });

  const before = document.value;
  const added = apply(document, settings);
  if (!isSame(contentOf(reverted(file, document.text, added).value), contentOf(before))) throw document.unsafeEdit();

  const kept = old?.changes.filter((change) => !gone.includes(change)) ?? [];
  const changes = [
    ...kept.filter((change) => !added.changes.some((one) => isSameTarget(one, change))),
    ...added.changes.map((change) => {
      const own = kept.find((one) => isSameTarget(one, change) && isWritten(before, one));
      return own ? { ...change, was: own.was } : change;
    }),
  ];
  const made = [...(old?.made ?? []), ...added.made].sort((a, b) => a.length - b.length);
  const plain = reverted(file, document.text, { made, changes, entry }).text;
  const layout = original === undefined ? undefined : layoutBetween(plain, original);
  const isNew = old?.isNew ?? saved === undefined;
  return { text: document.text, record: { file, isNew, made, changes, layout } };
}
