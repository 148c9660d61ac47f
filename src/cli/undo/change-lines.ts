// How changes and their paths are listed. The lines are not escaped yet.
import { ellipsize } from "../../common/text/format.js";
import { UNSAVED_REASONS } from "../../undo/file-version.js";
import { collapseGit, nameOfRow, type PathRow, pathCountOf } from "../../undo/path-summary.js";
import type { ListedChange } from "../../undo/protocol.js";

type Summary = Omit<ListedChange, "files">;

const MAX_CHARS = { command: 100, other: 40, path: 200 };
const LABEL_WIDTH = 10;
const AGE_UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["m", 60],
] as const;

/** In the units that `--since` takes. */
function ageOf(time: number): string {
  const seconds = Math.max(Date.now() - time, 0) / 1000;
  const [unit, size] = AGE_UNITS.find(([, size]) => seconds >= size) ?? ["s", 1];
  return `${Math.floor(seconds / size)}${unit} ago`;
}

export function headingOf({ id, kind, command, by, endedAt }: Summary): string {
  const what = kind === "outside" ? "(edits outside ptygate)" : ellipsize(command.trim(), MAX_CHARS.command);
  return [id, ageOf(endedAt), ...(by === undefined ? [] : [`by ${by}`]), what].join("  ");
}

/** Why its files may not be exactly the command's work. */
export function caveatsOf({ overlaps, isBackground }: Summary): string[] {
  const [first] = overlaps;
  const more = overlaps.length > 1 ? ` and ${overlaps.length - 1} more` : "";
  const other = first && `${first.id} (${ellipsize(first.command.trim(), MAX_CHARS.other)})${more}`;
  return [
    ...(other ? [`  It ran at the same time as ${other}, so a file may be listed under the wrong one.`] : []),
    ...(isBackground ? ["  It ran in the background, so it may include edits by you or your editor."] : []),
  ];
}

/** Rows with a note come first, since those are the ones to read. */
export function rowLines(rows: readonly PathRow[], max: number): string[] {
  const sorted = [...rows.filter(({ note }) => note), ...rows.filter(({ note }) => !note)];
  const shown = sorted.length > max ? sorted.slice(0, max - 1) : sorted;
  const rest = sorted.slice(shown.length);
  const counts = [...new Set(rest.map(({ label }) => label))].map(
    (label) => `${pathCountOf(rest.filter((row) => row.label === label))} ${label}`,
  );
  const noted = pathCountOf(rest.filter(({ note }) => note));
  const details = [...(counts.length > 1 ? counts : []), ...(noted > 0 ? [`${noted} with such a note`] : [])];
  const lines = shown.map(
    (row) =>
      `  ${row.label.padEnd(LABEL_WIDTH)}${ellipsize(nameOfRow(row), MAX_CHARS.path)}${row.note ? `  (${row.note})` : ""}`,
  );
  const more = `  … and ${pathCountOf(rest)} more${details.length > 0 ? ` (${details.join(", ")})` : ""}`;
  return rest.length > 0 ? [...lines, more] : lines;
}

export function changeLines(change: ListedChange, maxRows: number): string[] {
  const rows = change.files.map(({ path, change: label, unsaved }) => ({
    label,
    path,
    note: unsaved && `cannot be undone: ${UNSAVED_REASONS[unsaved]}`,
  }));
  return [headingOf(change), ...rowLines(collapseGit(rows), maxRows), ...caveatsOf(change)];
}
