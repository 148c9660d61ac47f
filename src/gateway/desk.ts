import type { Answer, Approval } from "../approval/approval.js";
import { type Grant, type Grants, grantFor } from "../approval/grants.js";
import type { ApprovalQueue } from "../approval/queue.js";
import { type ApprovalView, scopesOf, viewOf } from "../approval/view.js";
import type { AuditLog } from "../audit/log.js";
import type { AuditEvent } from "../audit/record.js";
import { GateError } from "../common/errors.js";
import type { Environment } from "../common/locations.js";
import { createRedactor } from "../redact/create-redactor.js";
import type { Client } from "./client.js";
import type { HumanTerminals } from "./human-terminals.js";
import type { Pipeline } from "./pipeline.js";
import type { Secrets } from "./secrets.js";
import type { Human } from "./viewer.js";

/** A request that waits for an answer, and the client that made it. */
export interface Waiting {
  readonly approval: Approval;
  readonly asker: Client;
}

/** What only a human may do. No tool reaches it, except with the answer to a dialog that the gateway put up. */
export class Desk {
  constructor(
    private readonly queue: ApprovalQueue,
    private readonly grants: Grants,
    private readonly pipeline: Pipeline,
    private readonly audit: AuditLog,
    private readonly secrets: Secrets,
    readonly terminals: HumanTerminals,
  ) {}

  pendingIds(): string[] {
    return this.queue.pending().map(({ id }) => id);
  }

  view(id: string): Promise<ApprovalView> {
    return this.#viewOf(this.#pending(id));
  }

  views(): Promise<ApprovalView[]> {
    return Promise.all(this.queue.pending().map((approval) => this.#viewOf(approval)));
  }

  waiting(): Waiting[] {
    return this.queue.pending().flatMap((approval) => {
      const asker = this.pipeline.askerOf(approval);
      return asker ? [{ approval, asker }] : [];
    });
  }

  /** The variables of the client that made a request, which say where its user's desktop is. */
  environmentOf(id: string): Environment {
    return this.pipeline.askerOf(this.#pending(id))?.env ?? {};
  }

  /** Types `value` at the prompt that the request is for, if that is still there. */
  supplySecret(id: string, value: string, human: Human): Promise<void> {
    return this.secrets.supply(this.#pending(id), value, human);
  }

  /** Returns the function that ends the calls. */
  onChange(listener: () => void): () => void {
    this.queue.on("change", listener);
    return () => void this.queue.off("change", listener);
  }

  /** Hears when an agent adds its words to a request that already waits. */
  onJustified(listener: (id: string) => void): void {
    this.queue.on("justified", listener);
  }

  answer(id: string, answer: Answer): Grant | undefined {
    const approval = this.#pending(id);
    const { decision, by, via, note, scope = "once" } = answer;
    const { mask } = this.pipeline.askerOf(approval) ?? createRedactor([]);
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
      return undefined;
    }
    if (approval.action.secret) {
      throw new GateError("invalid", {
        what: `Request ${id} asks for a secret, not for approval.`,
        next: `Type it with \`ptygate secret ${id}\`, or deny it.`,
      });
    }
    assertScope(approval, scope);
    const grant = scope === "once" ? undefined : grantFor(approval.action, scope, by, mask);
    this.audit.append({ ...event, state: "approved", scope, grant: grant?.id });
    if (grant) this.grants.add(grant);
    this.queue.settle(approval, answer);
    return grant;
  }

  standingGrants(): Grant[] {
    return this.grants.all();
  }

  revoke(id: string, by: string): Grant {
    const grant = this.grants.all().find((other) => other.id === id);
    if (!grant)
      throw new GateError("not_found", { what: `There is no grant "${id}".`, next: "`ptygate grants` lists them." });
    this.grants.remove(grant);
    this.audit.tryAppend({ type: "grant", state: "revoked", grant: id, principal: grant.principal, by });
    return grant;
  }

  async #viewOf(approval: Approval): Promise<ApprovalView> {
    return this.secrets.typed.blankedIn(await viewOf(approval));
  }

  #pending(id: string): Approval {
    const approval = this.queue.find(id);
    if (approval?.state === "pending") return approval;
    throw new GateError("not_found", {
      what: `No request "${id}" waits for an answer.`,
      why: approval && `It is already ${approval.state}.`,
      next: "`ptygate approvals` lists those that do.",
    });
  }
}

function assertScope(approval: Approval, scope: string): void {
  if (scopesOf(approval).includes(scope)) return;
  throw new GateError("invalid", {
    what: `Request ${approval.id} cannot be approved for "${scope}".`,
    why: scopesOf(approval).includes("always")
      ? "It belongs to no open terminal."
      : "Part of it is unknown until it runs, and could be anything next time.",
    next: "Approve it once.",
  });
}
