import { join } from "node:path";
import { GateError } from "../../common/errors.js";
import { ellipsize, joinSentences, plural } from "../../common/text/format.js";
import { printable } from "../../common/text/printable.js";
import type { ToolRequest } from "../../policy/request.js";
import { isUnderObjects } from "../../undo/git-paths.js";
import { nameOfRow, type PathRow, pathCountOf } from "../../undo/path-summary.js";
import { type PlanRows, planRowsOf } from "../../undo/plan-summary.js";
import type { UndoPlan, UndoSelection } from "../../undo/protocol.js";
import { unrestoredOf, yieldsToForce } from "../../undo/skip-reasons.js";
import type { Client } from "../client.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { ActContext, Call } from "../pipeline/plan.js";
import type { Result } from "../result.js";
import { newOrigin } from "./active-command.js";
import type { ChangeTrackers } from "./change-trackers.js";
import type { WorkspaceChanges } from "./workspace-changes.js";
import { workspacePathOf } from "./workspace-path.js";

export interface UndoArguments {
  readonly change?: string | undefined;
  readonly paths?: readonly string[] | undefined;
}

/** Each path is judged on the daemon's thread. */
const MAX_JUDGED_PATHS = 20_000;
const SHOWN = { paths: 10, chars: 200 };

/** Undefined if there are none. */
function listOf(rows: readonly PathRow[], { mask }: Client): string[] | undefined {
  const shown = rows
    .slice(0, SHOWN.paths)
    .map((row) => ellipsize(printable(mask(nameOfRow(row))), SHOWN.chars) + (row.note ? `: ${row.note}` : ""));
  const more = pathCountOf(rows.slice(SHOWN.paths));
  return rows.length === 0 ? undefined : more > 0 ? [...shown, `and ${more} more`] : shown;
}

/** A repository's objects are judged as their directory, since there may be any number of them. */
function filesOf({ steps }: UndoPlan, workspace: string): NonNullable<ToolRequest["files"]> {
  const files = new Map<string, { path: string; access: "write" | "delete" }>();
  for (const step of steps) {
    const path = isUnderObjects(step.path)
      ? step.path.replace(/(?<=\/objects)\/(?:[0-9a-f]{2}|pack)\/[^/]+$/, "")
      : step.path;
    const access = step.change === "deleted" ? "delete" : "write";
    files.set(`${access} ${path}`, { path: join(workspace, path), access });
  }
  return [...files.values()];
}

function messageOf(plan: UndoPlan, { failed }: PlanRows): string | undefined {
  const [{ id = "", overlaps = [], isBackground = false } = {}] = plan.changes;
  const isPartial = unrestoredOf(plan).length + failed.length > 0;
  const hasActed = plan.steps.length > 0;
  return joinSentences(
    isPartial && `Change ${id} is ${hasActed ? "only partly" : "not"} undone.`,
    !isPartial && !hasActed && `Nothing was changed: the files are already as they were before ${id}.`,
    plan.skipped.some(yieldsToForce) &&
      `Only the user can overwrite what was left, with \`ptygate undo ${id} --force\`.`,
    plan.skipped.some(({ reason }) => reason === "foreign") &&
      `Only the user can restore another user's files, with \`ptygate undo ${id}\`.`,
    hasActed &&
      overlaps.length > 0 &&
      "Another command ran at the same time, and each one's change may hold some of the other's work.",
    hasActed && isBackground && "The command ran in the background, so some of this may have been the user's edits.",
  );
}

/** `workspace_undo`: takes back one of the caller's own changes, and is judged as writing or deleting each path. */
export class UndoTool {
  constructor(
    private readonly trackers: ChangeTrackers,
    private readonly pipeline: Pipeline,
  ) {}

  async undo({ client, tool, signal }: Call, args: UndoArguments): Promise<Result> {
    const { principal, workspace } = client;
    const paths = args.paths?.map((path) => workspacePathOf(path, workspace));
    if (paths?.length === 0)
      throw new GateError("invalid", {
        what: "Nothing was undone: paths is empty.",
        next: "Name some, or leave it out.",
      });
    const selection = { principal, paths, isSandboxed: client.enforcement.stages.includes("sandbox") };
    const plan = await this.#changesOf(client).request("plan", { ...selection, id: args.change });
    const [{ id, command } = {}] = plan.changes;
    const files = filesOf(plan, workspace);
    if (files.length > MAX_JUDGED_PATHS) {
      throw new GateError("limit_reached", {
        what: "Nothing was undone.",
        why: `It would change ${plural(files.length, "path")}, and the limit for one call is ${MAX_JUDGED_PATHS}.`,
        next: `Choose some with paths, or ask the user to run \`ptygate undo ${id}\`.`,
      });
    }
    const rows = planRowsOf(plan);
    const [restore, remove] = [listOf(rows.restore, client), listOf(rows.delete, client)];
    return this.pipeline.submit<ToolRequest>(client, () => ({
      cwd: workspace,
      requests: [{ kind: "tool", tool, files }],
      details: { change: id, command, paths, restore, delete: remove },
      wait: { waitMs: 0, signal },
      act: (_verdict, _wait, context) => this.#carryOut(client, { ...selection, id }, plan, context),
    }));
  }

  /** The tracker refuses if the plan's digest no longer holds, as after a wait for an approval. */
  async #carryOut(client: Client, selection: UndoSelection, plan: UndoPlan, context: ActContext): Promise<Result> {
    const { call, tool } = context.basis;
    const origin = newOrigin({ kind: "undo", command: `${tool} ${selection.id}`, call, principal: client.principal });
    const changes = this.#changesOf(client);
    const { failed, command } = await changes.undo({ selection, digest: plan.digest, origin });
    const rows = planRowsOf(plan, failed);
    const { change, warning } = command.takeFields(client.mask, true);
    const message = messageOf(plan, rows);
    context.recordOutcome(failed.length > 0 ? { status: "error", message } : { status: "done" });
    return {
      status: "done",
      change,
      undone: selection.id,
      restored: listOf(rows.restore, client),
      deleted: listOf(rows.delete, client),
      left: listOf([...rows.failed, ...rows.leave], client),
      message,
      warning: joinSentences(warning, changes.problem),
    };
  }

  #changesOf(client: Client): WorkspaceChanges {
    const changes = this.trackers.of(client);
    if (changes) return changes;
    throw new GateError("unavailable", {
      what: "Nothing was undone.",
      why: "Undo is off in this workspace, so no changes are recorded.",
      next: "Tell the user what was lost.",
    });
  }
}
