import type { ApprovalRequest } from "../../approval/approval-request.js";
import type { Grant, Grants } from "../../approval/grants.js";
import { bindingDigest, type HeldAction } from "../../approval/held-action.js";
import type { UndoIndex } from "../../approval/loss/undo-index.js";
import type { ApprovalQueue } from "../../approval/queue.js";
import { GateError } from "../../common/errors.js";
import { MAX_TIMER_MS } from "../../common/timers.js";
import { type PolicyRequest, upstreamOf } from "../../policy/request.js";
import type { Client } from "../client.js";
import { REMOTE_INDEX } from "../undo/tracker-index.js";
import type { Planner, ResultAfterAnswer } from "./plan.js";

/** Who asked for an approval, and how to continue after the answer: by planning a call again, or by following up. */
interface Hold {
  readonly client: Client;
  readonly planner?: Planner<PolicyRequest>;
  readonly resultAfterAnswer?: ResultAfterAnswer;
}

/** Runs before a request enters the queue, and throws if it cannot be written to the audit log. */
type RecordRequest = (approval: ApprovalRequest) => void;

/** The actions that wait for approval, of whatever kind, and the standing grants that spare them the wait. */
export class Holds {
  readonly #holds = new WeakMap<ApprovalRequest, Hold>();

  constructor(
    private readonly queue: ApprovalQueue,
    private readonly grants: Grants,
    readonly undoIndexOf: (client: Client) => UndoIndex,
  ) {
    // The queue remembers closed requests, and a hold would keep each one's client and terminal in memory with it.
    queue.on("closed", (approval) => {
      const keptMs =
        approval.answer && this.get(approval)?.resultAfterAnswer ? Math.min(approval.lifetimeMs, MAX_TIMER_MS) : 0;
      setTimeout(() => this.#holds.delete(approval), keptMs).unref();
    });
  }

  get(approval: ApprovalRequest): Hold | undefined {
    return this.#holds.get(approval);
  }

  /** Queues a call that has not begun, unless the same one is queued already. */
  addCall(client: Client, action: HeldAction, planner: Planner<PolicyRequest>, record: RecordRequest): ApprovalRequest {
    const open = this.queue.matching(action);
    const approval = open ?? this.#draft(client, action);
    record(approval);
    this.#holds.set(approval, { client, planner });
    if (!open) this.queue.add(approval);
    return approval;
  }

  /** Queues an action that has already begun, such as a program stopped at exec. */
  addInProgress(
    client: Client,
    action: HeldAction,
    resultAfterAnswer: ResultAfterAnswer,
    record: RecordRequest,
  ): ApprovalRequest {
    const approval = this.#draft(client, action);
    record(approval);
    this.#holds.set(approval, { client, resultAfterAnswer });
    this.queue.add(approval);
    return approval;
  }

  /** An open request for the same action, whatever its call's other arguments. */
  findSimilarRequest(action: HeldAction): ApprovalRequest | undefined {
    const isSame = (other: ApprovalRequest): boolean =>
      other.binding === bindingDigest({ ...action, details: other.action.details });
    return this.queue.open().find((other) => this.get(other)?.planner && isSame(other));
  }

  isOpen(approvalId: string): boolean {
    return this.queue.open().some(({ id }) => id === approvalId);
  }

  grantCovering(client: Client, action: HeldAction): Grant | undefined {
    return this.grants.covering(action, client.policy.settings.approval.quorum);
  }

  consume(approval: ApprovalRequest): void {
    this.queue.use(approval);
  }

  consumeMatching(action: HeldAction): void {
    const open = this.queue.matching(action);
    if (open) this.consume(open);
  }

  withdraw(approval: ApprovalRequest): void {
    this.queue.withdraw((other) => other === approval);
  }

  withdrawAll(): void {
    this.queue.withdraw(() => true);
  }

  forgetTerminal(id: string): void {
    this.queue.withdraw(({ action }) => action.terminal?.id === id);
    this.grants.endFor(id);
  }

  /** An action in progress in one of the `surviving` terminals needs no client to continue. */
  forgetClient(client: Client, surviving: readonly string[]): void {
    this.queue.withdraw((approval) => {
      const hold = this.get(approval);
      return (
        hold?.client === client && !(hold.resultAfterAnswer && surviving.includes(approval.action.terminal?.id ?? ""))
      );
    });
  }

  /** Returns the error for its agent. */
  withdrawStale(approval: ApprovalRequest, why: string): GateError {
    this.withdraw(approval);
    const what = `Nothing ran, and request ${approval.id} is withdrawn.`;
    return new GateError("stale", { what, why, next: "Make the call again if you still want it." });
  }

  #draft(client: Client, action: HeldAction): ApprovalRequest {
    const { settings, upstreams } = client.policy;
    const server = upstreamOf(action.request)?.server;
    const isRemote = upstreams.some(({ name, definition }) => name === server && definition.url !== undefined);
    return this.queue.draft(action, settings, isRemote ? REMOTE_INDEX : this.undoIndexOf(client));
  }
}
