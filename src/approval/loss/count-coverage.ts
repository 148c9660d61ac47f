// Finds out which of the counted files undo could bring back.
import { type FileState, NO_STATE } from "../../undo/survey/file-walker.js";
import type { Tally } from "./tally.js";
import { isFileGap, type UndoCoverage, type UndoGap, withGap } from "./undo-coverage.js";

/** Undo has a discarded staged version only through the index file. */
function reasonFor(state: FileState, index: FileState | undefined): UndoGap | "saved" | undefined {
  const own = index && state === NO_STATE ? "saved" : state.coverage;
  if (!index || own !== "saved") return own;
  return index.coverage === "outside" ? "staged" : index.coverage;
}

/** With `isCounted`, the tallies have every file at stake. Undefined if nothing is. It never rejects. */
export async function countCoverage(tallies: readonly Tally[], isCounted: boolean): Promise<UndoCoverage | undefined> {
  const unsaved: Partial<Record<UndoGap, number | null>> = {};
  let [restorable, complete] = [0, isCounted];
  for (const [at, tally] of tallies.entries()) {
    const indexes = new Map([...tally.rewrittenIndexes].map((path) => [path, NO_STATE]));
    // After a timeout, the files that the tracker has described so far still count.
    await tally.identify(indexes).catch(() => undefined);
    await tally.identify(tally.files, !isCounted).catch(() => undefined);
    if (tally.outage && (tally.files.size > 0 || !isCounted)) return withGap(tally.outage);
    if ([...indexes.values()].some(({ coverage }) => coverage === "outside")) unsaved.git_directory = null;
    const earlier = tallies.slice(0, at);
    for (const [path, state] of tally.files) {
      if (at > 0 && earlier.some(({ files }) => files.has(path))) continue;
      const reason = reasonFor(state, indexes.get(tally.staged.get(path) ?? ""));
      if (reason === "store") return withGap(reason);
      if (reason === "saved") restorable++;
      else if (reason && isFileGap(reason)) unsaved[reason] = (unsaved[reason] ?? 0) + 1;
      else complete = false;
    }
  }
  return complete && restorable + Object.keys(unsaved).length === 0 ? undefined : { restorable, unsaved, complete };
}
