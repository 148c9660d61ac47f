import { plural } from "../common/text/format.js";
import { gitDirectoryAround } from "./git-paths.js";

/** One path, or several in one `.git` directory. */
export interface PathRow {
  readonly label: string;
  readonly path: string;
  /** Set for a `.git` directory: how many paths it stands for. */
  readonly count?: number;
  readonly note?: string | undefined;
}

export const nameOfRow = ({ path, count }: PathRow): string => (count ? `${path}/ (${plural(count, "path")})` : path);

/** A commit touches a dozen files in `.git`, which become one last row for each label and note. */
export function collapseGit(rows: readonly PathRow[]): PathRow[] {
  const ordinary: PathRow[] = [];
  const groups = new Map<string, PathRow>();
  for (const row of rows) {
    const directory = gitDirectoryAround(row.path);
    const key = JSON.stringify([directory, row.label, row.note]);
    const known = groups.get(key);
    if (directory === undefined) ordinary.push(row);
    else groups.set(key, known ? { ...row, path: directory, count: (known.count ?? 1) + 1 } : row);
  }
  return [...ordinary, ...groups.values()];
}

export const pathCountOf = (rows: readonly PathRow[]): number => rows.reduce((sum, { count = 1 }) => sum + count, 0);
