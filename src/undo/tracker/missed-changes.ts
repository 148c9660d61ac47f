import { tryOrUndefined } from "../../common/errors.js";
import type { FileChange } from "../file-version.js";
import type { Suspect } from "../protocol.js";
import { statsOf } from "../working-directory.js";

interface Share {
  readonly changes: FileChange[];
  readonly suspects: readonly Suspect[];
}

/**
 * Divides what changed while no tracker ran, which may have been for days, among the commands that still ran then.
 * A deletion has no time and goes to all of them, since its undo overwrites nothing. The outside edits come last.
 */
export function dividedByTime(changes: readonly FileChange[], all: readonly Suspect[]): Share[] {
  const byCount = new Map<number, Share>();
  for (const change of changes) {
    const at = (change.after && all.length > 0 && tryOrUndefined(() => statsOf(change.path))?.ctimeMs) || 0;
    const suspects = all.filter(({ until = at }) => at <= until);
    if (!byCount.get(suspects.length)?.changes.push(change))
      byCount.set(suspects.length, { changes: [change], suspects });
  }
  return [...byCount.values()].sort((one, other) => other.suspects.length - one.suspects.length);
}
