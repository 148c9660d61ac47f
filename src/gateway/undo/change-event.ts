import type { AuditEvent } from "../../audit/events.js";
import type { RecordedChange } from "../../undo/protocol.js";
import { withMaskedPaths } from "./masked-paths.js";

/** Paths, and never contents. */
export function changeEvent(
  { origin, files, omitted, overlaps }: RecordedChange,
  workspace: string,
  mask: (text: string) => string,
): AuditEvent {
  const { id, call, principal, by, terminal, command } = origin;
  return {
    type: "change",
    change: id,
    call,
    principal,
    by,
    terminal,
    workspace,
    command,
    files: withMaskedPaths(files, mask),
    omitted: omitted || undefined,
    overlaps: overlaps.length > 0 ? [...overlaps] : undefined,
  };
}
