import { EventEmitter } from "node:events";
import type { AuditEvent } from "../audit/events.js";
import { GateError } from "../common/errors.js";
import { MAX_TIMER_MS } from "../common/timers.js";
import type { Settings } from "../policy/policy.js";
import { type ApprovalAnswer, ApprovalRequest, type ApprovalState } from "./approval-request.js";
import { bindingDigest, type HeldAction, quorumOf } from "./held-action.js";
import type { UndoIndex } from "./loss/undo-index.js";

/** Closed requests are remembered, so that an agent that asks late still learns the outcome. */
const MAX_CLOSED = 200;

/** The requests that wait for a human, and the approvals that wait for their agent. */
export class ApprovalQueue extends EventEmitter<{ change: []; justified: [id: string]; closed: [ApprovalRequest] }> {
  readonly #open = new Map<ApprovalRequest, NodeJS.Timeout>();
  readonly #closed: ApprovalRequest[] = [];

  constructor(
    private readonly tryRecord: (event: AuditEvent) => void,
    private readonly quotaOf: (principal: string) => string,
  ) {
    super();
    this.setMaxListeners(0);
  }

  /** The open request for exactly this action, so that asking again adds nothing to the queue. */
  matching(action: HeldAction): ApprovalRequest | undefined {
    const binding = bindingDigest(action);
    return this.open().find((approval) => approval.binding === binding);
  }

  /** Creates a request without queueing it, so that it can be written to the audit log first. */
  draft(action: HeldAction, { limits, approval }: Settings, undo?: UndoIndex): ApprovalRequest {
    const quota = this.quotaOf(action.principal);
    const waiting = this.pending().filter((other) => this.quotaOf(other.action.principal) === quota);
    if (waiting.length >= limits.pending_approvals) {
      throw new GateError("limit_reached", {
        what: "Nothing ran, and no request was made.",
        why: `${waiting.length} requests already wait for a human, the most that limits.pending_approvals allows.`,
        next: "Ask the user to answer them with `ptygate approvals --watch`.",
      });
    }
    return new ApprovalRequest(action, approval.expire_seconds * 1000, quorumOf(action, approval.quorum), undo);
  }

  add(approval: ApprovalRequest): void {
    this.#keepOpen(approval);
    this.emit("change");
  }

  pending(): ApprovalRequest[] {
    return this.open().filter((approval) => approval.state === "pending");
  }

  find(id: string): ApprovalRequest | undefined {
    return [...this.open(), ...this.#closed].find((approval) => approval.id === id);
  }

  settle(approval: ApprovalRequest, answer: ApprovalAnswer): void {
    approval.answer = answer;
    if (answer.decision === "deny") {
      this.#close(approval, "denied");
      return;
    }
    // An approval at the last second must still leave the agent time to use it.
    approval.expiresAt = Date.now() + approval.lifetimeMs;
    this.#keepOpen(approval);
    approval.moveTo("approved");
    this.emit("change");
  }

  setEndorsements(approval: ApprovalRequest, answers: readonly ApprovalAnswer[]): void {
    approval.endorsements = answers;
    this.emit("justified", approval.id);
  }

  justify(approval: ApprovalRequest, justification: string): void {
    if (approval.justification === justification) return;
    approval.justification = justification;
    this.emit("justified", approval.id);
  }

  use(approval: ApprovalRequest): void {
    this.#close(approval, "used");
  }

  withdraw(shouldWithdraw: (approval: ApprovalRequest) => boolean): void {
    for (const approval of this.open().filter(shouldWithdraw)) this.#closeUnused(approval, "withdrawn");
  }

  /** The open requests. Timers do not run while a laptop sleeps, so expiry is also checked against the clock. */
  open(): ApprovalRequest[] {
    for (const approval of this.#open.keys()) {
      if (approval.expiresAt <= Date.now()) this.#closeUnused(approval, "expired");
    }
    return [...this.#open.keys()];
  }

  #keepOpen(approval: ApprovalRequest): void {
    clearTimeout(this.#open.get(approval));
    const expire = (): void => this.#closeUnused(approval, "expired");
    this.#open.set(approval, setTimeout(expire, Math.min(approval.lifetimeMs, MAX_TIMER_MS)).unref());
  }

  #closeUnused(approval: ApprovalRequest, state: "expired" | "withdrawn"): void {
    this.tryRecord({ type: "approval", approval_id: approval.id, principal: approval.action.principal, state });
    this.#close(approval, state);
  }

  #close(approval: ApprovalRequest, state: ApprovalState): void {
    clearTimeout(this.#open.get(approval));
    this.#open.delete(approval);
    if (this.#closed.push(approval) > MAX_CLOSED) this.#closed.shift();
    approval.loss.close();
    approval.moveTo(state);
    this.emit("closed", approval);
    this.emit("change");
  }
}
