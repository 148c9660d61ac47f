import { randomUUID } from "node:crypto";
import type { ApprovalRequest, ApprovalScope } from "../../approval/approval-request.js";
import { describeApproval } from "../../approval/display/describe.js";
import { isAccessView } from "../../approval/display/describe-scope.js";
import { approvalSummary } from "../../approval/display/summary.js";
import type { MaskText } from "../../approval/held-action.js";
import type { ApprovalQueue } from "../../approval/queue.js";
import { advice, joinMessages, NAME } from "../../common/advice.js";
import { GateError } from "../../common/errors.js";
import { subjectOf } from "../../identity/principal.js";
import type { Person } from "../../identity/roles.js";
import type { Client } from "../client.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { Call } from "../pipeline/plan.js";
import {
  approvedAccessMessage,
  heldResult,
  humanDeniedResult,
  RELAYED,
  type Result,
  whatDidNotHappen,
} from "../result.js";
import { AdvanceApproval } from "../tools/advance-approval.js";
import { DEFAULT_WAIT_MS, type WaitArguments, waitOf } from "../wait-arguments.js";
import { AuthorizedOperatorApi } from "./authorized-operator-api.js";
import { type OperatorApi, viewOf } from "./operator-api.js";

export interface ConfirmArguments {
  readonly approval_id: string;
  readonly justification?: string;
  readonly wait_ms?: number;
  /** How to wait and read once it is approved, in place of what is left of `wait_ms`. */
  readonly afterwards?: WaitArguments;
  /** An approval then runs nothing, and is returned as `advance` for the call that will. */
  readonly in_advance?: boolean;
}

export interface DialogQuestion {
  /** Only a reply that returns this token counts, and only once. */
  readonly token: string;
  readonly text: string;
  /** The scopes to choose from, the default first. Empty if there is no choice. */
  readonly scopes: readonly ApprovalScope[];
  /** Aborted when the request is settled elsewhere. */
  readonly signal: AbortSignal;
}

/** With no `decision`, the dialog was dismissed, empty or never seen. */
export interface DialogReply {
  readonly token: string;
  readonly decision?: "approve" | "deny";
  /** As the client sent it, so it may be none of those offered. */
  readonly scope?: string;
  /** Some clients decline without showing it, so this only overrules an approval given while the dialog was open. */
  readonly isDeclined?: boolean;
  readonly note?: string;
}

/** The MCP client's own dialog. */
export interface ClientDialog {
  /** The reply that this call carries, to a question in an earlier call's result. */
  readonly reply?: DialogReply;
  /** Returns undefined if the question goes out in this call's result, and the reply comes with the next call. */
  ask(question: DialogQuestion): Promise<DialogReply> | undefined;
}

interface OpenDialog {
  readonly token: string;
  readonly client: Client;
  /** The `loss_serial` of what the dialog shows. */
  readonly seen?: number;
  readonly scopes: DialogQuestion["scopes"];
  /** Set while a dialog stays open between calls. */
  readonly replied?: Promise<void>;
}

/** The person at the client has no roles, only the rights that everyone has over their own agents. */
const userOf = ({ principal, person }: Client): Person => ({ subject: subjectOf(principal), name: person, roles: [] });

/** However long the human took, an approved command gets this long to finish within the call. */
const MIN_ACTION_WAIT_MS = 2000;

/** `confirm_dangerous_command`: asks a human about a held action, waits, and runs it once if they approve. */
export class ConfirmTool {
  readonly #dialogs = new WeakMap<ApprovalRequest, OpenDialog>();
  readonly #dismissed = new WeakSet<ApprovalRequest>();
  /** Requests whose loss grew before their dialog was approved, until that has been reported to the agent. */
  readonly #outdated = new WeakSet<ApprovalRequest>();

  constructor(
    private readonly queue: ApprovalQueue,
    private readonly pipeline: Pipeline,
    private readonly api: OperatorApi,
  ) {
    // The queue remembers closed requests, and each would keep its client in memory.
    queue.on("closed", (approval) => this.#dialogs.delete(approval));
  }

  async confirm(call: Call, args: ConfirmArguments, dialog: ClientDialog | undefined): Promise<Result> {
    const { client, signal } = call;
    const deadline = Date.now() + (args.wait_ms ?? DEFAULT_WAIT_MS.human);
    const approval = this.#find(client, args.approval_id);
    if (approval.state === "pending") {
      if (args.justification !== undefined) this.queue.justify(approval, args.justification);
      const mayUseDialog =
        client.policy.settings.approval.client_dialog &&
        this.pipeline.holds.get(approval)?.client === client &&
        !approval.action.secret &&
        !this.api.objectionTo(userOf(client), { approval, asker: client });
      await this.#waitForHuman(call, approval, args, mayUseDialog ? dialog : undefined);
    } else if (dialog?.reply) await this.#handleReply(client, approval, dialog.reply);
    const willRun =
      approval.state === "approved" && !this.pipeline.holds.get(approval)?.resultAfterAnswer && !args.in_advance;
    if (willRun) await this.api.terminals.trackers.of(this.pipeline.holds.get(approval)?.client ?? client)?.catchUp();
    const growth = willRun ? await approval.loss.describeExcess() : undefined;
    client.reloadPolicy();
    const waitMs = Math.max(deadline - Date.now(), MIN_ACTION_WAIT_MS);
    const wait = { ...(args.afterwards ? waitOf(call, args.afterwards, waitMs) : { waitMs, signal }), peer: call.peer };
    const resultAfterAnswer = this.pipeline.holds.get(approval)?.resultAfterAnswer;
    if (resultAfterAnswer && approval.state !== "pending" && approval.answer) {
      const result = await resultAfterAnswer(client, wait);
      const allowed = approvedAccessMessage(approval, client.mask);
      if (allowed) return { ...result, message: joinMessages(allowed, result.message) };
      if (approval.state !== "denied" || result.status === "needs_approval") return result;
      const refused = humanDeniedResult(approval, client.mask);
      const { [RELAYED]: reply, ...fields } = result;
      const hasEnded = result.exit_code !== undefined || reply !== undefined;
      const stillRunning =
        !hasEnded &&
        !approval.action.secret &&
        !approval.action.withheld &&
        "The rest of the command is still running.";
      return { ...fields, ...refused, message: joinMessages(stillRunning, refused.message) };
    }
    if (this.#outdated.delete(approval) && approval.state === "pending") {
      const held = heldResult(approval, client.mask);
      const why = "The human's approval did not count, since more work is at stake than their dialog showed.";
      return { ...held, message: joinMessages(why, held.message) };
    }
    // A cancelled call must not run anything by surprise.
    if (approval.state === "pending" || (approval.state === "approved" && signal.aborted))
      return heldResult(approval, client.mask);
    if (approval.state === "denied") return humanDeniedResult(approval, client.mask);
    if (approval.state !== "approved") throw closedError(approval, client.mask);
    if (!args.in_advance) return this.pipeline.resume(client, approval, wait, growth);
    return { status: "done", advance: new AdvanceApproval(approval.action, approval.expiresAt, approval) };
  }

  async #waitForHuman(
    call: Call,
    approval: ApprovalRequest,
    args: ConfirmArguments,
    dialog?: ClientDialog,
  ): Promise<void> {
    const stop = new AbortController();
    const end = (): void => stop.abort();
    const timer = setTimeout(end, args.wait_ms ?? DEFAULT_WAIT_MS.human);
    call.signal.addEventListener("abort", end);
    // Unless it chose to wait, the agent learns of a first dismissal at once, and can tell the user where else to answer.
    const onReplied = (): void => {
      if (this.#outdated.has(approval) || (args.wait_ms === undefined && !this.#dismissed.has(approval))) end();
      this.#dismissed.add(approval);
    };
    try {
      if (dialog?.reply) {
        await this.#handleReply(call.client, approval, dialog.reply);
        onReplied();
      } else if (dialog) {
        const replied =
          this.#dialogs.get(approval)?.replied ?? (await this.#openDialog(call.client, approval, dialog))?.replied;
        if (!replied) return;
        replied.then(onReplied, end);
      }
      if (!call.signal.aborted) await approval.settled(stop.signal);
    } finally {
      clearTimeout(timer);
      call.signal.removeEventListener("abort", end);
    }
  }

  async #openDialog(client: Client, approval: ApprovalRequest, dialog: ClientDialog): Promise<OpenDialog | undefined> {
    const view = await viewOf({ approval, asker: client });
    if (approval.state !== "pending") return undefined;
    const shown = this.#dialogs.get(approval);
    if (shown?.replied) return shown;
    const token = `${approval.id} ${randomUUID()}`;
    const settled = new AbortController();
    void approval.settled().then(() => settled.abort());
    const text = [...approvalSummary(view), "", describeApproval(view)].join("\n");
    // A grant for a command is confirmed in a second step, which a dialog does not have.
    const scopes = isAccessView(view) ? [...new Set([view.default_scope, ...view.scopes])] : [];
    const replied = dialog
      .ask({ token, text, scopes, signal: settled.signal })
      ?.then((reply) => this.#handleReply(client, approval, reply));
    const opened = { token, client, seen: view.loss_serial, scopes, replied };
    this.#dialogs.set(approval, opened);
    approval.hasOpenDialog = !replied;
    return opened;
  }

  async #handleReply(client: Client, approval: ApprovalRequest, reply: DialogReply): Promise<void> {
    const { token, decision, isDeclined, note } = reply;
    const opened = this.#dialogs.get(approval);
    const isLatest = opened?.token === token && opened.client === client;
    // Overlapping calls each open a dialog, and a denial counts in any of them.
    if (!isLatest && (decision === "approve" || !token.startsWith(`${approval.id} `))) return;
    if (isLatest) {
      this.#dialogs.delete(approval);
      approval.hasOpenDialog = false;
    }
    const operator = new AuthorizedOperatorApi(this.api, userOf(client), "client");
    const isOverruling = approval.state === "approved" && (decision === "deny" || isDeclined);
    if (isOverruling) await operator.answer(approval.id, { decision: "deny", note });
    if (!decision || approval.state !== "pending") return;
    if (decision === "approve" && this.api.objectionTo(userOf(client), { approval, asker: client })) return;
    const offered = opened?.scopes ?? [];
    const scope = offered.find((one) => one === reply.scope);
    // The default could be wider than what the human meant.
    if (decision === "approve" && offered.length > 0 && reply.scope && !scope) return;
    await operator.answer(approval.id, { decision, scope, note }, opened?.seen).catch((error) => {
      if (error instanceof GateError && error.code === "stale") this.#outdated.add(approval);
      // An answer elsewhere may have come during the count.
      else if (approval.state === "pending") throw error;
    });
  }

  #find(client: Client, id: string): ApprovalRequest {
    const approval = this.queue.find(id);
    if (approval?.action.principal === client.principal) return approval;
    throw new GateError("not_found", {
      what: `There is no request "${id}", and nothing ran.`,
      next: "Use the approval_id of a needs_approval result, or make the held call again to get one.",
    });
  }
}

function closedError({ id, state, action }: ApprovalRequest, mask: MaskText): GateError {
  const isProgram = "argv" in action.request;
  const nothing = action.request.kind === "exec" ? "its program did not start" : whatDidNotHappen(action, mask);
  const next = isProgram
    ? advice`The rest of that command may have run: see ${NAME.read} before you repeat it.`
    : "Make the call again if you still want it.";
  if (state === "expired")
    return new GateError("expired", { what: `Request ${id} has expired, and ${nothing}.`, next });
  if (state === "withdrawn") {
    const why = "It was interrupted, its terminal or client has gone, or what it was bound to has changed.";
    return new GateError("stale", { what: `Request ${id} was withdrawn, and ${nothing}.`, why, next });
  }
  return new GateError("invalid", {
    what: `Request ${id} was not run again.`,
    why: "An approval works once, and this one has been used.",
    next:
      action.placement.kind === "upstream"
        ? "Its result was returned then."
        : advice`${NAME.read} shows what the command printed.`,
  });
}
