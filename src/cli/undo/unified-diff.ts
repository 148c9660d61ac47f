import { formatBytes, plural } from "../../common/text/format.js";
import { hunksOf } from "../../common/text/hunks.js";
import { printable } from "../../common/text/printable.js";
import { isDirectory, isSymlink, UNSAVED_REASONS } from "../../undo/file-version.js";
import { gitDirectoryAround } from "../../undo/git-paths.js";
import type { ContentChange, FileContent } from "../../undo/protocol.js";

/** Finding the shortest diff takes quadratic time. Past these, a file is shown as replaced whole. */
const MAX_DIFF_MS = { file: 1000, total: 5000 };
const OMITTED = { ...UNSAVED_REASONS, binary: "binary", too_long: "too long to show" };
/** What git rewrites all the time, and no person reads. Its configuration, hooks and refs are shown. */
const GIT_BOOKKEEPING = /\/(?:objects|logs)(?:\/|$)|\/(?:index|\w+_HEAD|COMMIT_EDITMSG|hooks\/[^/]+\.sample)$/;

const modeOf = ({ mode }: FileContent): string => mode.toString(8).padStart(6, "0");

function describe(content: FileContent | undefined): string {
  if (!content) return "nothing";
  if (isDirectory(content)) return "a folder";
  if (isSymlink(content)) return `a symlink${content.text === undefined ? "" : ` to ${content.text}`}`;
  return `a file of ${formatBytes(content.size)}${content.omitted ? ` (${OMITTED[content.omitted]})` : ""}`;
}

function modeLines({ before, after }: ContentChange): string[] {
  if (before && after)
    return before.mode === after.mode ? [] : [`old mode ${modeOf(before)}`, `new mode ${modeOf(after)}`];
  return before ? [`deleted file mode ${modeOf(before)}`] : after ? [`new file mode ${modeOf(after)}`] : [];
}

function bodyOf({ path, before, after, isMetadataOnly }: ContentChange, timeout: number): string[] {
  if (isMetadataOnly) return before?.mode === after?.mode ? ["Only its owner changed."] : [];
  const isText = (side: FileContent | undefined): boolean => !side || (side.text !== undefined && !isSymlink(side));
  const isPlain = isText(before) && isText(after);
  const summary = isPlain ? [] : [`Was ${describe(before)}, and became ${describe(after)}.`];
  if (before?.omitted || after?.omitted) return summary;
  const [old = "", now = ""] = [before, after].map((side) => (isText(side) ? side?.text : undefined));
  if (old === now) return isPlain && before && after ? ["Only masked secrets changed."] : summary;
  const names = [`--- ${before ? `a/${path}` : "/dev/null"}`, `+++ ${after ? `b/${path}` : "/dev/null"}`];
  return [...summary, ...names, ...hunksOf(old, now, timeout)];
}

/** A tab stays, since it cannot hide anything. */
const safeLine = (line: string): string => line.split("\t").map(printable).join("\t");

/** Each file's diff in git's format, safe to show in a terminal. */
export function* unifiedDiff(files: readonly ContentChange[]): Generator<string> {
  let remainingMs = MAX_DIFF_MS.total;
  const bookkeeping = new Map<string, number>();
  for (const file of files) {
    const git = gitDirectoryAround(file.path);
    if (
      git !== undefined &&
      (GIT_BOOKKEEPING.test(file.path.slice(git.length)) || isDirectory(file.after ?? file.before))
    ) {
      bookkeeping.set(git, (bookkeeping.get(git) ?? 0) + 1);
      continue;
    }
    const path = printable(file.path);
    const startedAt = performance.now();
    const body = bodyOf({ ...file, path }, Math.min(MAX_DIFF_MS.file, remainingMs));
    remainingMs -= performance.now() - startedAt;
    yield `${[`diff --git a/${path} b/${path}`, ...modeLines(file), ...body].map(safeLine).join("\n")}\n`;
  }
  for (const [git, count] of bookkeeping)
    yield `Not shown: ${plural(count, "path")} of git's own data in ${printable(git)}, such as objects and the index.\n`;
}
