// Which changes cannot be the work of processes that dirtied no page of any file. They can still rename, link and
// truncate a file, and write to a page that is already dirty.
import { constants, statfsSync } from "node:fs";
import { tryOrUndefined } from "../../common/errors.js";
import { type FileChange, typeOf } from "../file-version.js";
import type { Accepted } from "./accepted-state.js";
import { lstatOf } from "./disk-view.js";
import { contentOf, type Item, isExecutable } from "./item.js";
import type { QuietPeriod } from "./messages.js";

/** The `f_type` of ext4. On Btrfs and XFS a reflink fills a file with no page being dirtied, and tmpfs counts none. */
const EXT4 = 0xef53;
/** A file's timestamps are up to one kernel tick early. */
const TICK_MS = 10;

const countsWrites = (path: string): boolean => tryOrUndefined(() => statfsSync(path).type) === EXT4;

/** Whether `ftruncate` and `fallocate` cannot turn one into the other. They cut the end off, or move whole blocks. */
function needsWrite(before: Item, after: Item, blockBytes: number): boolean {
  const [old, content] = [contentOf(before), contentOf(after)];
  if (!old || !content || isExecutable(before) !== isExecutable(after)) return false;
  return old.length <= blockBytes && !content.includes(0) && !old.subarray(0, content.length).equals(content);
}

/** `unchangedAt`: when the file was last seen as `before`, with no dirty page. */
export function isWrittenWithin(
  { sinceMs, untilMs }: QuietPeriod,
  path: string,
  { before, after, unchangedAt }: { before: Accepted | undefined; after: Item; unchangedAt: number },
): boolean {
  const stats = lstatOf(path);
  // With one sector, its data is in the inode.
  if (!stats?.isFile() || stats.blocks <= 1 || stats.ctimeMs >= untilMs - TICK_MS) return false;
  if (!countsWrites(path)) return false;
  if (stats.birthtimeMs > sinceMs) return true;
  return (
    before?.inode === `${stats.ino}` && unchangedAt > sinceMs && needsWrite(before.item, after, Number(stats.blksize))
  );
}

/** Whether it looks like an editor's save in that time. An agent can forge this, so it only decides how undo lists it. */
export function isSavedWithin({ sinceMs, untilMs }: QuietPeriod, { path, after }: FileChange): boolean {
  if (!after || typeOf(after) !== constants.S_IFREG || after.size === 0) return false;
  return after.mtimeMs > sinceMs && after.mtimeMs <= untilMs + 1 && countsWrites(path);
}
