import type { AnswerSource } from "../../approval/approval-request.js";
import {
  APPROVAL_SCOPES,
  type ApprovalAnswer,
  type ApprovalRequest,
  type ApprovalScope,
} from "../../approval/approval-request.js";
import { approverRefusal } from "../../approval/approver-check.js";
import { type ApprovalView, approvalViewOf } from "../../approval/display/approval-view.js";
import { type Grant, type Grants, grantFor } from "../../approval/grants.js";
import type { ShownCount } from "../../approval/loss/loss-history.js";
import type { ApprovalQueue } from "../../approval/queue.js";
import { defaultScopeOf, scopesOf } from "../../approval/scopes.js";
import type { AuditEvent } from "../../audit/events.js";
import type { AuditLog } from "../../audit/write/audit-log.js";
import { GateError } from "../../common/errors.js";
import { runAsRoot } from "../../common/impersonation.js";
import type { Person } from "../../identity/roles.js";
import { isAccessRequest } from "../../policy/request.js";
import type { Client } from "../client.js";
import type { Freezer } from "../freezer.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { TerminalRegistry } from "../registry/terminal-registry.js";
import type { SecretRequests } from "../secrets/secret-requests.js";
import type { WrappedAgents } from "../wrap/wrapped-agents.js";

/** A request that waits for an answer, and the client that made it. */
export interface WaitingRequest {
  readonly approval: ApprovalRequest;
  readonly asker: Client;
}

/** A request as a human is shown it, with typed secrets blanked. */
export const viewOf = ({ approval, asker }: WaitingRequest, count?: ShownCount): Promise<ApprovalView> =>
  asker.runAsUser(async () => asker.typedSecrets.blankedIn(await approvalViewOf(approval, count)));

/**
 * What only a human may do. It checks no roles: the CLI and the console go through `AuthorizedOperatorApi`.
 * No tool reaches it, except with the answer to a dialog that the gateway opened.
 */
export class OperatorApi {
  constructor(
    private readonly queue: ApprovalQueue,
    private readonly grants: Grants,
    readonly pipeline: Pipeline,
    private readonly audit: AuditLog,
    private readonly secrets: SecretRequests,
    readonly terminals: TerminalRegistry,
    readonly wrapped: WrappedAgents,
    readonly freezer: Freezer,
  ) {}

  view(id: string): Promise<ApprovalView> {
    return viewOf(this.request(id));
  }

  waiting(): WaitingRequest[] {
    return this.queue.pending().flatMap((approval) => {
      const asker = this.pipeline.holds.get(approval)?.client;
      return asker ? [{ approval, asker }] : [];
    });
  }

  /**
   * Throws unless the request is pending or, with `orApproved`, approved but unused. One that `isVisible` rejects
   * gets the same error as one that does not exist.
   */
  request(id: string, isVisible: (principal: string) => boolean = () => true, orApproved = false): WaitingRequest {
    const found = this.queue.find(id);
    const approval = found && isVisible(found.action.principal) ? found : undefined;
    const asker = approval && this.pipeline.holds.get(approval)?.client;
    if (asker && (approval.state === "pending" || (orApproved && approval.state === "approved")))
      return { approval, asker };
    throw new GateError("not_found", {
      what: `No request "${id}" waits for an answer.`,
      why: approval && `It is already ${approval.state}.`,
      next: "`ptygate approvals` lists those that do.",
    });
  }

  /** Why this person's approval would not count, if it would not. */
  objectionTo(person: Person, { approval, asker }: WaitingRequest): GateError | undefined {
    asker.reloadPolicy();
    const mayApproveOwn = !asker.account || !!asker.policy.settings.service.self_approval;
    return approverRefusal(person, approval, { person: asker.person, mayApproveOwn });
  }

  /** Types `value` at the prompt that the request is for, if that is still there. */
  supplySecret(id: string, value: string, human: AnswerSource): Promise<void> {
    const { approval, asker } = this.request(id);
    return asker.runAsUser(() => this.secrets.supply(approval, value, human));
  }

  /** Returns a function that unsubscribes. */
  onChange(listener: () => void): () => void {
    const asRoot = (): void => runAsRoot(listener);
    this.queue.on("change", asRoot);
    return () => void this.queue.off("change", asRoot);
  }

  /** Fires when a pending request gets the agent's justification, or one approval towards its quorum. */
  onJustified(listener: (id: string) => void): void {
    this.queue.on("justified", (id) => runAsRoot(() => listener(id)));
  }

  /** A denial also overrules an approval that has not been used yet. */
  answer(id: string, answer: ApprovalAnswer): Grant | undefined {
    const { decision, by, via, note } = answer;
    const { approval, asker } = this.request(id, undefined, decision === "deny");
    const { mask } = asker;
    const event: AuditEvent & { type: "approval" } = {
      type: "approval",
      approval_id: id,
      principal: approval.action.principal,
      state: "denied",
      by,
      via,
      note: note && mask(note),
      justification: approval.justification && mask(approval.justification),
    };
    if (decision === "deny") {
      this.audit.tryAppend(event);
      this.queue.settle(approval, answer);
      const { grantId } = approval;
      if (grantId && this.grants.all().some((grant) => grant.id === grantId)) this.revoke(grantId, by);
      return undefined;
    }
    if (approval.action.secret) {
      throw new GateError("invalid", {
        what: `Request ${id} asks for a secret, not for approval.`,
        next: `Type it with \`ptygate secret ${id}\`, or deny it.`,
      });
    }
    const scope = answer.scope ?? defaultScopeOf(approval.action);
    assertScope(approval, scope);
    const answers = [
      ...approval.endorsements.filter((one) => approval.loss.isAcceptedBy(one.by)),
      { ...answer, scope },
    ];
    const people = [...new Set(answers.map((one) => one.by))];
    if (people.length < approval.quorum) {
      this.audit.append({ ...event, state: "endorsed", scope });
      this.queue.setEndorsements(approval, answers);
      return undefined;
    }
    const narrowest = APPROVAL_SCOPES.find((candidate) => answers.some((one) => one.scope === candidate)) ?? scope;
    const grant = narrowest === "once" ? undefined : grantFor(approval.action, narrowest, people, mask);
    this.audit.append({ ...event, state: "approved", scope: narrowest, grant: grant?.id });
    if (grant) this.grants.add(grant);
    approval.grantId = grant?.id;
    this.queue.settle(approval, { ...answer, scope: narrowest, by: people.join(", ") });
    if (grant && isAccessRequest(approval.action.request)) this.#approveCovered(grant, via);
    return grant;
  }

  standingGrants(): Grant[] {
    return this.grants.all();
  }

  grant(id: string, isVisible: (grant: Grant) => boolean = () => true): Grant {
    const grant = this.grants.all().find((other) => other.id === id && isVisible(other));
    if (grant) return grant;
    throw new GateError("not_found", { what: `There is no grant "${id}".`, next: "`ptygate grants` lists them." });
  }

  revoke(id: string, by: string): Grant {
    const grant = this.grant(id);
    this.grants.remove(grant);
    this.audit.tryAppend({ type: "grant", state: "revoked", grant: id, principal: grant.principal, by });
    return grant;
  }

  /** Programs that already wait for what a new grant allows go on, as they would if they had asked after it. */
  #approveCovered({ id: grant, scope, by }: Grant, via: ApprovalAnswer["via"]): void {
    for (const approval of this.queue.pending()) {
      const { id, action, quorum } = approval;
      if (!isAccessRequest(action.request) || !this.grants.covering(action, quorum)) continue;
      const answer = { by, via, scope };
      this.audit.append({
        type: "approval",
        approval_id: id,
        principal: action.principal,
        state: "approved",
        ...answer,
        grant,
      });
      this.queue.settle(approval, { decision: "approve", ...answer });
    }
  }
}

function assertScope({ id, action }: ApprovalRequest, scope: ApprovalScope): void {
  const scopes = scopesOf(action);
  if (scopes.includes(scope)) return;
  const isGrantable = scopes.length > 1;
  throw new GateError("invalid", {
    what: `Request ${id} cannot be approved for "${scope}".`,
    why: !isGrantable
      ? "Part of it is unknown until it runs, and could be anything next time."
      : scope === "project"
        ? "That scope is only for connections and credentials."
        : "It belongs to no open terminal.",
    next: isGrantable ? `Choose one of: ${scopes.join(", ")}.` : "Approve it once.",
  });
}
