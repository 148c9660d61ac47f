import type { ApprovalRequest } from "../../approval/approval-request.js";
import type { Grant } from "../../approval/grants.js";
import type { HeldAction } from "../../approval/held-action.js";
import { isAccessRequest } from "../../policy/request.js";
import type { Client } from "../client.js";
import type { Holds } from "../pipeline/holds.js";
import type { ResultAfterAnswer } from "../pipeline/plan.js";
import { answerKeyOf, type GatedCommand } from "./gated-command.js";

/** An action of a running command that needs approval. */
export interface HoldOptions {
  readonly client: Client;
  readonly command: GatedCommand;
  readonly action: HeldAction;
  /** Undefined if no agent could come back for the answer. */
  readonly resultAfterAnswer: ResultAfterAnswer | undefined;
  /** Whether an open request of the same command, on the same rules, decides this action too. */
  readonly mayShare: boolean;
  /** If set, only an open request or a grant can decide it. */
  readonly whyNotAsk?: string;
  /** Aborts when nothing waits for the answer any more. */
  readonly signal: AbortSignal;
  /** Runs before the request enters the queue, and throws if it cannot be recorded. */
  record(approval: ApprovalRequest): void;
  onHold(approval: ApprovalRequest): void;
}

/** `retry`: it waited for another action's request, or was aborted. */
type HoldOutcome =
  | { readonly kind: "granted"; readonly grant: Grant }
  | { readonly kind: "approved"; readonly approval: ApprovalRequest }
  | { readonly kind: "refused"; readonly why: string; readonly approval?: ApprovalRequest }
  | { readonly kind: "retry" };

/** Gets approval for what running commands do, whatever the kind of action. */
export class CommandHolds {
  readonly #open = new Map<ApprovalRequest, GatedCommand>();

  constructor(private readonly holds: Holds) {}

  /** Oldest first. */
  pending(): [ApprovalRequest, GatedCommand][] {
    return [...this.#open].filter(([{ state }]) => state === "pending");
  }

  async ask(request: HoldOptions): Promise<HoldOutcome> {
    const { client, command, action, resultAfterAnswer, signal } = request;
    const ids = action.rules.map(answerKeyOf);
    if (ids.some((id) => command.deniedRules.has(id))) {
      return { kind: "refused", why: "A human already denied this rule for this command." };
    }
    for (const [earlier, asker] of request.mayShare ? this.#open : []) {
      if (asker !== command || !ids.every((id) => earlier.action.rules.some((match) => answerKeyOf(match) === id)))
        continue;
      await earlier.settled(signal);
      return { kind: "retry" };
    }
    const grant = this.holds.grantCovering(client, action);
    if (grant) return { kind: "granted", grant };
    if (!resultAfterAnswer || client.policy.settings.approval.unattended) {
      return { kind: "refused", why: "It needs a human, and none is there to ask." };
    }
    if (request.whyNotAsk) return { kind: "refused", why: request.whyNotAsk };

    const approval = this.holds.addInProgress(client, action, resultAfterAnswer, request.record);
    this.#open.set(approval, command);
    request.onHold(approval);
    await approval.settled(signal);
    this.#open.delete(approval);
    if (!signal.aborted) return this.#applyAnswer(approval, command);
    this.holds.withdraw(approval);
    return { kind: "retry" };
  }

  #applyAnswer(approval: ApprovalRequest, command: GatedCommand): HoldOutcome {
    const { state, action } = approval;
    const isAccess = isAccessRequest(action.request);
    if (state === "approved") {
      // A server's command runs for days, and revoking its grant must stop its next connection.
      const isGranted = isAccess && (approval.answer?.scope ?? "once") !== "once";
      if (!isGranted) command.approve({ approved: action.rules, isGrant: false, loss: approval.loss.approved() });
      this.holds.consume(approval);
      return { kind: "approved", approval };
    }
    if (state !== "denied") return { kind: "refused", approval, why: `Its request is ${state}.` };
    for (const match of action.rules) command.deniedRules.add(answerKeyOf(match));
    if (isAccess) command.deniedAccesses++;
    return { kind: "refused", approval, why: "A human denied it." };
  }
}
