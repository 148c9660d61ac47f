import { messageOf, tryOrUndefined } from "../../common/errors.js";
import { undoProblem } from "../../common/problem.js";
import { formatBytes, plural } from "../../common/text/format.js";
import type { UndoStatus } from "../../daemon/sockets/undo-handler.js";
import { hasUndo } from "../../gateway/undo/change-trackers.js";
import { loadPolicy } from "../../policy/load/load-policy.js";
import type { PolicyInputs } from "../../policy/load/sources.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import { UNSAVED_REASONS, type UnsavedReason } from "../../undo/file-version.js";
import type { StoreSummary } from "../../undo/store-directory.js";
import { summariesIn } from "../../undo/stored-workspaces.js";
import { startAndCallDaemon } from "../daemon/human-client.js";
import { locationsForInputs } from "../policy/effective-inputs.js";
import { UNDO_IS_OFF } from "../undo/undo-target.js";
import type { DoctorFinding } from "./doctor-finding.js";

const SHOWN_STORES = 5;

const finding = (status: DoctorFinding["status"], ...lines: (string | false)[]): DoctorFinding => ({
  name: "undo",
  status,
  detail: lines.filter(Boolean).join("\n"),
});

function currentFindings({ current, stores }: UndoStatus, folder: string): DoctorFinding[] {
  if (!current) return [finding("ok", `No agent has worked in ${folder} with undo on yet.`)];
  const { workspace, problem, store } = current;
  const { bytes, files, changes, unsaved, borrowed, polled } = store;
  const limits = stores.find(({ settings }) => settings.workspace === workspace)?.settings;
  const limit = limits ? ` of ${formatBytes(limits.retainBytes)}, kept for ${plural(limits.retainDays, "day")}` : "";
  const beside = limits?.repository?.filter((path) => !isWithin(path, workspace)) ?? [];
  const uncovered = Object.entries(unsaved).map(
    ([reason, count]) => `${plural(count, "path")} (${UNSAVED_REASONS[reason as UnsavedReason]})`,
  );
  return [
    finding(
      "ok",
      `${workspace}: ${plural(files, "path")} and ${plural(changes, "change")}, in ${formatBytes(bytes)}${limit}.`,
      polled === 0
        ? "inotify reports each change."
        : `${plural(polled, "folder")} cannot be watched with inotify, so each command polls them, which is slower.`,
      beside.length > 0 &&
        `Undo does not cover the rest of its repository, which agents can write too: ${beside.join(", ")}`,
      borrowed > 0 && `${plural(borrowed, "file")} would come back from git's objects, and are not copied yet.`,
    ),
    ...(uncovered.length > 0 ? [finding("warning", `It could not bring back ${uncovered.join(", ")}.`)] : []),
    ...(problem ? [undoProblem(workspace, problem)] : []),
  ];
}

function storeFindings({ current, stores }: UndoStatus): DoctorFinding[] {
  if (stores.length === 0) return [];
  const sizeOf = ({ bytes, settings }: StoreSummary): number =>
    settings.workspace === current?.workspace ? current.store.bytes : bytes;
  const total = formatBytes(stores.reduce((sum, store) => sum + sizeOf(store), 0));
  const largest = stores.toSorted((one, other) => sizeOf(other) - sizeOf(one)).slice(0, SHOWN_STORES);
  const lines = largest.map((store) => `  ${formatBytes(sizeOf(store)).padStart(7)}  ${store.settings.workspace}`);
  const more = stores.length > SHOWN_STORES && `  and ${stores.length - SHOWN_STORES} smaller`;
  return [finding("ok", `You have ${plural(stores.length, "undo store")}, of ${total} in all:`, ...lines, more)];
}

/** It starts a daemon only to check this workspace's store. `earlier` are the findings of the other checks. */
export async function undoFindings(inputs: PolicyInputs, earlier: readonly DoctorFinding[]): Promise<DoctorFinding[]> {
  const { workspace: folder, tightensOnly: usesService } = inputs;
  const policy = tryOrUndefined(() => loadPolicy(inputs));
  const local = { stores: usesService ? [] : summariesIn(locationsForInputs(inputs).state) };
  // A policy that does not load is another check's finding, and the store keeps its own settings.
  const isOn = !policy || hasUndo({ policy, workspace: folder });
  const isAsked = usesService || (isOn && local.stores.some(({ settings }) => isWithin(folder, settings.workspace)));
  if (isAsked && earlier.some(({ name, status }) => ["daemon", "disk"].includes(name) && status === "failed"))
    return [finding("warning", "Its store is not checked until the daemon works."), ...storeFindings(local)];
  try {
    // With undo off only the sizes are wanted, and / is never a tracked workspace.
    const query = { folder: isOn ? folder : "/", isExact: false, secretValues: [], selection: {} };
    const status = isAsked ? await startAndCallDaemon({ op: "undo-status", ...query }) : local;
    const off = finding(
      "warning",
      policy?.settings.undo.enabled ? "Undo is off with / as the workspace." : UNDO_IS_OFF,
    );
    const findings = [...(isOn ? currentFindings(status, folder) : [off]), ...storeFindings(status)];
    return findings.filter(({ detail }) => !earlier.some((other) => other.detail === detail));
  } catch (error) {
    return [finding("warning", messageOf(error)), ...storeFindings(local)];
  }
}
