import type { ApprovalRequest } from "../../approval/approval-request.js";
import { type HeldAction, requestText } from "../../approval/held-action.js";
import type { ApprovalQueue } from "../../approval/queue.js";
import { joinMessages } from "../../common/advice.js";
import { GateError, messageOf } from "../../common/errors.js";
import { joinSentences } from "../../common/text/format.js";
import type { AutorunReport } from "../../undo/protocol.js";
import type { Client } from "../client.js";
import { PROTECTED_FILES_RULE } from "../git/git-guard.js";
import type { Ruling } from "../pipeline/decision-event.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import { errorResult, heldResult, RELAYED, type Result } from "../result.js";
import { newOrigin } from "../undo/active-command.js";
import type { ChangeTrackers } from "../undo/change-trackers.js";
import type { WorkspaceChanges } from "../undo/workspace-changes.js";
import { AUTORUN_RULE, WithheldChange } from "./withheld-change.js";

/** A job that keeps writing must not keep asking, nor keep replacing the request that a human is reading. */
const MAX_REQUESTS_PER_COMMAND = 8;
/** How long a closed request still counts towards that, and a denied change is not asked about again. */
const REMEMBERED_MS = 600_000;
const MAX_KEPT = 50;

/** One command's withheld change, from its discovery until the agent has learnt how it ended. */
interface Case {
  workspace: WorkspaceChanges;
  change: WithheldChange;
  approval?: ApprovalRequest;
  /** Why no human is asked. */
  refusal?: string;
  isReported: boolean;
  /** What its command's call would have returned. */
  result?: Result;
}

/** Puts each withheld change to a human, applies it once approved, and tells the agent. */
export class AutorunRequests {
  /** Oldest first. */
  #cases: Case[] = [];
  readonly #problems = new Map<WorkspaceChanges, Set<string>>();

  constructor(
    private readonly pipeline: Pipeline,
    queue: ApprovalQueue,
    private readonly trackers: ChangeTrackers,
  ) {
    trackers.onAutorun = (workspace, report) => this.#onReport(workspace, report);
    queue.on("closed", (approval) => this.#noteApproval(approval));
  }

  /** Adds what was withheld to a call's result. */
  annotate(client: Client, result: Result): Result {
    if (this.#cases.length + this.#problems.size === 0) return result;
    const workspace = this.trackers.running(client);
    const problems = workspace && this.#problems.get(workspace);
    if (workspace) this.#problems.delete(workspace);
    const warning = problems && client.mask(`Files that run later: ${[...problems].join(" ")}`);
    const isOwn = ({ change: { origin } }: Case): boolean =>
      origin.principal === client.principal || !this.#clientOf(workspace, origin.principal);
    // A tracker that only a human's command had started may have ended since.
    for (const one of this.#cases)
      if (workspace?.directory.path === one.workspace.directory.path) one.workspace = workspace;
    return this.#cases
      .filter((one) => !one.isReported && one.workspace === workspace && isOwn(one))
      .reduce(
        (annotated, one) => this.#report(one, client, annotated),
        warning ? { ...result, warning: joinSentences(result.warning, warning) } : result,
      );
  }

  #clientOf(workspace: WorkspaceChanges | undefined, principal: string | undefined): Client | undefined {
    return workspace?.writers.all.map((writer) => writer.client()).findLast((one) => one.principal === principal);
  }

  /** So that a human is not asked twice about one file. */
  #noteApproval(approval: ApprovalRequest): void {
    const { rules, request, origin, withheld } = approval.action;
    const client = approval.state === "used" && !withheld ? this.pipeline.holds.get(approval)?.client : undefined;
    const command = [requestText(request), origin?.command].join("\n");
    for (const { id, paths } of rules) {
      if (!client || !paths) continue;
      const approved = { paths, command: id === PROTECTED_FILES_RULE ? undefined : command };
      this.trackers.running(client)?.writers.noteApproval(approved);
    }
  }

  #onReport(workspace: WorkspaceChanges, { withheld, origin, problems }: AutorunReport): void {
    for (const problem of problems) this.#warn(workspace, problem);
    if (!origin || withheld.length === 0) return;
    const one = this.#caseFor(workspace, new WithheldChange(origin, withheld, workspace.directory));
    const client = this.#clientOf(workspace, origin.principal);
    // A waiting call asks as it returns, so that an installer's steps make one request.
    if (one && client?.callsInFlight === 0) this.#ask(one, client);
  }

  #warn(workspace: WorkspaceChanges, problem: string): void {
    const problems = this.#problems.get(workspace) ?? new Set();
    if (problems.size < MAX_KEPT) this.#problems.set(workspace, problems.add(problem));
  }

  /** Undefined if nobody is asked about it again. */
  #caseFor(workspace: WorkspaceChanges, change: WithheldChange): Case | undefined {
    const { id, principal } = change.origin;
    const own = this.#cases.filter((one) => one.workspace === workspace && one.change.origin.principal === principal);
    const repeated = own.find((one) => one.approval?.state === "pending" && one.change.includes(change));
    if (repeated) {
      repeated.isReported &&= repeated.change.origin.id === id;
      repeated.change = new WithheldChange(change.origin, repeated.change.proposals, workspace.directory);
      return repeated;
    }
    const earlier = own.filter((one) => one.change.origin.id === id);
    const isRefused = (one: Case): boolean =>
      (!!one.refusal || one.approval?.state === "denied") && workspace.writers.suspected.includes(one.change.origin.id);
    if (
      earlier.length >= MAX_REQUESTS_PER_COMMAND ||
      own.some((one) => isRefused(one) && one.change.includes(change))
    ) {
      this.#warn(workspace, `A change to ${change.names} was taken back again, and no human is asked this time.`);
      return undefined;
    }
    const open = earlier.find((one) => !one.refusal && (one.approval?.state ?? "pending") === "pending");
    const merged = open?.change.with(change) ?? change;
    if (open && !open.approval) return Object.assign(open, { change: merged });
    if (open?.approval) this.pipeline.holds.withdraw(open.approval);
    const added = { workspace, change: merged, isReported: false };
    this.#cases = [...this.#cases.slice(-MAX_KEPT), added];
    return added;
  }

  #forgetLater(one: Case): void {
    const forget = (): void => {
      this.#cases = this.#cases.filter((other) => other !== one);
    };
    setTimeout(forget, REMEMBERED_MS).unref();
  }

  #record(client: Client, action: HeldAction, ruling: Pick<Ruling, "decision" | "approval">): string {
    const { cwd, details, request, rules } = action;
    return this.pipeline.record(client, { cwd, details }, { ...ruling, request, rules });
  }

  #ask(one: Case, client: Client): void {
    if (one.approval || one.refusal) return;
    const { change } = one;
    try {
      if (!change.canBeShown) one.refusal = "It is too large to show to a human, or is no regular file.";
      else if (client.policy.settings.approval.unattended) one.refusal = "It needs a human, and none is there to ask.";
      const action = change.actionFor(client, !one.refusal);
      if (one.refusal) return void this.#record(client, action, { decision: "deny" });
      const approval = this.pipeline.holds.addInProgress(
        client,
        action,
        async () => ({ ...(one.result ?? { status: "done" }), ...(await outcome) }),
        (drafted) => this.#record(client, action, { decision: "ask", approval: drafted }),
      );
      const outcome = approval.settled().then(() => this.#applyIfApproved(one.workspace, change, approval, client));
      one.approval = approval;
    } catch (error) {
      one.refusal = `No human could be asked. ${messageOf(error)}`;
    } finally {
      void Promise.resolve(one.approval?.settled()).then(() => this.#forgetLater(one));
    }
  }

  async #applyIfApproved(
    workspace: WorkspaceChanges,
    change: WithheldChange,
    approval: ApprovalRequest,
    client: Client,
  ): Promise<Partial<Result>> {
    await this.pipeline.thawed;
    if (approval.state !== "approved") return {};
    const { principal } = client;
    let call: string | undefined;
    try {
      call = this.#record(client, approval.action, { decision: "allow", approval });
      this.pipeline.holds.consume(approval);
      const command = client.mask(`approved: ${change.names}`);
      const origin = newOrigin({ kind: "command", command, principal, call });
      await client.runAsUser(() => workspace.request("applyWithheld", { proposals: change.proposals, origin }));
      this.pipeline.tryAppend({
        type: "outcome",
        call,
        principal,
        status: "done",
        duration_ms: Date.now() - origin.startedAt,
      });
      return { message: client.mask(`A human approved the change to ${change.names}, and it is in place.`) };
    } catch (error) {
      const message = client.mask(messageOf(error));
      this.pipeline.holds.withdraw(approval);
      if (call) this.pipeline.tryAppend({ type: "outcome", call, principal, status: "error", duration_ms: 0, message });
      const code = error instanceof GateError ? error.code : "internal";
      return { ...errorResult(new GateError(code, { what: message, next: undefined })), [RELAYED]: undefined };
    }
  }

  #report(one: Case, client: Client, result: Result): Result {
    this.#ask(one, client);
    one.isReported = true;
    const { change, approval, refusal, workspace } = one;
    const { origin } = change;
    if (approval && approval.state !== "pending") return result;
    const isLatest = workspace.writers.all.some((writer) => writer.origin().id === origin.id);
    const isItsResult =
      result.terminal === origin.terminal && (isLatest || !origin.terminal || result.status === "exited");
    // A background job's request must not hide how another command has ended, nor one request another.
    const isBlocking = isItsResult && !["needs_approval", "denied", "error"].includes(result.status);
    const taken = client.mask(
      `ptygate took back a change to ${change.names}, which would run later, outside the sandbox.`,
    );
    const { [RELAYED]: reply, ...fields } = result;
    const held = approval && heldResult(approval, client.mask);
    const message = joinMessages(result.message, taken, held?.message ?? refusal);
    if (!isBlocking) {
      const warning = reply && joinSentences(result.warning, `${message}`);
      return { ...result, message, approval_id: result.approval_id ?? approval?.id, ...(warning && { warning }) };
    }
    const { status, terminal, exit_code } = result;
    one.result = { status, terminal, exit_code, ...(reply && { [RELAYED]: reply }) };
    const outcome = held ?? ({ status: "denied", rule: AUTORUN_RULE } as const);
    return { ...fields, ...outcome, terminal, message, hint: joinMessages(result.hint, held?.hint) };
  }
}
