import { joinSentences, plural } from "../../common/text/format.js";
import { CONTENT_STATES, UNSAVED_REASONS } from "../file-version.js";
import type { StoreStatus } from "../protocol.js";
import type { Store } from "../store/store.js";
import { MAX_TRACKED_FILES } from "./scan.js";

export function statusOf({ bytes, index, changes }: Store, polled: number): StoreStatus {
  const { counts } = index;
  const unsaved = CONTENT_STATES.filter((state) => state in UNSAVED_REASONS && counts[state] > 0);
  return {
    bytes,
    files: index.size,
    changes: changes.files().length,
    unsaved: Object.fromEntries(unsaved.map((reason) => [reason, counts[reason]])),
    borrowed: counts.borrowed + counts.linked,
    polled,
  };
}

/** What keeps undo from covering the workspace, and the remedy. */
export function problemOf(store: Store, smallestUnsaved: number): string | undefined {
  const { no_space: unsaved, too_many: untracked } = store.index.counts;
  const isDiskFull =
    /^(?:ENOSPC|EDQUOT|UNKNOWN)$/.test(store.writeError ?? "") ||
    (unsaved > 0 && !store.hasRoomOnDisk(smallestUnsaved));
  const cannotSave = unsaved > 0 ? `Undo has not saved ${plural(unsaved, "file")}` : "Undo cannot record changes";
  const fullOrBroken = isDiskFull
    ? `${cannotSave}, since the disk of its store is full, or nearly. Make room there.`
    : store.writeError
      ? `${cannotSave}, since its store cannot be written (${store.writeError}).`
      : unsaved > 0 && `${cannotSave}, since its store is full. Raise undo.retain_bytes, or add to paths.disposable.`;
  return joinSentences(
    fullOrBroken,
    store.isDamaged && "The undo store was damaged, so some earlier changes cannot be undone.",
    untracked > 0 && `Undo covers only the first ${MAX_TRACKED_FILES} files of the workspace. Add to paths.disposable.`,
  );
}
