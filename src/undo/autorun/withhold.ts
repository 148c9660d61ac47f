// Takes a finding out of the workspace, and puts it back in once a human has approved it.
import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { sha256 } from "../../common/digests.js";
import { GateError, tryOrUndefined } from "../../common/errors.js";
import { printable } from "../../common/text/printable.js";
import { lstatOf, MAX_HASHED_BYTES, readContent, readItemAt } from "./disk-view.js";
import type { Baseline, Finding } from "./findings.js";
import { withGitSettings } from "./git-config.js";
import { bytesOf, contentOf, type Item, isSameItem, itemOf } from "./item.js";
import type { Proposal } from "./messages.js";
import { diffOf } from "./proposal-diff.js";
import { putItem } from "./put-item.js";

const MAX_COPIES = 200;
const MAX_COPIED_BYTES = 2 * MAX_HASHED_BYTES;

/** `guardFolder` is the guard's own. */
export function pruneCopies(guardFolder: string): void {
  const folder = join(guardFolder, "withheld");
  let bytes = 0;
  for (const [at, name] of readdirSync(folder).sort().reverse().entries()) {
    bytes += Number(lstatOf(join(folder, name))?.size ?? 0);
    if (at >= MAX_COPIES || bytes > MAX_COPIED_BYTES) rmSync(join(folder, name));
  }
}

/** It may be a person's own edit, which an expired request must not lose. Returns the copy's path from `folder`. */
function keepCopy(folder: string, path: string, item: Item): string | undefined {
  if (item.kind === "symlink") return undefined;
  const content = contentOf(item) ?? readContent(path);
  const plain = basename(path).replace(/[^\w.-]/g, "_");
  const name = `withheld/${Date.now()}-${sha256(path).slice(0, 6)}-${plain.slice(0, 100)}`;
  mkdirSync(join(folder, "withheld"), { recursive: true, mode: 0o700 });
  writeFileSync(join(folder, name), content, { mode: 0o600 });
  return name;
}

/** `folder` is the guard's own. Of git's configuration, only the keys in question are taken out. */
export function withhold({ path, by, before, now, settings }: Finding, folder: string): Proposal {
  const after = now?.item;
  const rest = after && settings && tryOrUndefined(() => withGitSettings(bytesOf(after), settings.earlier, folder));
  const kept = after && rest ? itemOf("file", after.mode, rest) : before?.kind === "opaque" ? undefined : before;
  const copy = after && tryOrUndefined(() => keepCopy(folder, path, after));
  putItem(path, kept);
  return { path, by, before: kept, after, settings: rest && settings?.planted, diff: diffOf(kept, after), copy };
}

export const dormant = ({ path, by, now }: Finding): Proposal => ({
  path,
  by,
  before: now?.item,
  after: now?.item,
  isDormant: true,
  diff: diffOf(undefined, now?.item),
});

const staleError = (path: string): GateError =>
  new GateError("stale", {
    what: "Nothing was changed.",
    why: `${printable(path)} has changed since the human was asked.`,
    next: "Make the change again if you still want it.",
  });

/** What each path becomes. Throws unless that is exactly the change that was shown. */
export function approvedItems(
  proposals: readonly Proposal[],
  accepted: Baseline,
  folder: string,
): Map<string, Item | undefined> {
  const items = new Map<string, Item | undefined>();
  const links = new Set(proposals.filter(({ before }) => before?.kind === "symlink").map(({ path }) => path));
  for (const { path, before, after, settings } of proposals) {
    const isBehindLink = [...links].some((link) => path.startsWith(`${link}/`));
    const present = items.has(path) || isBehindLink ? items.get(path) : readItemAt(path);
    if (isSameItem(present, before) || isSameItem(present, after)) {
      items.set(path, after);
      continue;
    }
    // The other keys become accepted with these, so they must have been checked.
    const isChecked = items.has(path) || isSameItem(present, accepted.get(path)?.item);
    const content = isChecked ? contentOf(present) : undefined;
    const edited = content && settings && withGitSettings(content, settings, folder);
    if (!present || !edited) throw staleError(path);
    items.set(path, itemOf("file", present.mode, edited));
  }
  return items;
}
