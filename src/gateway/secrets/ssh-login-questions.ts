import { EventEmitter } from "node:events";
import type { ApprovalRequest } from "../../approval/approval-request.js";
import type { HeldAction } from "../../approval/held-action.js";
import { ellipsize } from "../../common/text/format.js";
import type { OpenRequest } from "../../policy/request.js";
import type { Match } from "../../policy/verdict.js";
import type { SshQuestion } from "../../terminal/backends/ssh/ssh-connection.js";
import type { Client } from "../client.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { ResultAfterAnswer } from "../pipeline/plan.js";

const MAX_QUESTION_CHARS = 1000;

function matchFor({ text }: SshQuestion): Match {
  const summary = text.replace(/\s*Are you sure you want to continue.*$/s, "").replace(/\s+/g, " ");
  return {
    id: "ssh.host-key",
    decision: "ask",
    reason: `ssh asks whether to continue: ${ellipsize(summary, MAX_QUESTION_CHARS)}`,
    hint: "The user should compare the fingerprint with one from the host's owner.",
    source: "ssh",
    unsettled: true,
  };
}

/** Asks a human ssh's yes/no questions, mainly about an unknown host key. On any error the answer is no. */
export class SshLoginQuestions extends EventEmitter<{ hold: [] }> {
  #approval: ApprovalRequest | undefined;

  constructor(
    readonly client: Client,
    private readonly pipeline: Pipeline,
    private readonly request: OpenRequest,
    private readonly terminal: NonNullable<HeldAction["terminal"]>,
    private readonly resultAfterAnswer: ResultAfterAnswer,
  ) {
    super();
  }

  get pendingApproval(): ApprovalRequest | undefined {
    return this.#approval?.state === "pending" ? this.#approval : undefined;
  }

  get wasRefused(): boolean {
    return this.#approval?.state === "denied";
  }

  readonly ask = (question: SshQuestion): void => {
    void this.#decide(question).then(question.answer, (error) => {
      this.client.logger.warn({ err: error }, "a human could not be asked ssh's question");
      question.answer(false);
    });
  };

  async #decide(question: SshQuestion): Promise<boolean> {
    const { client, pipeline, request, terminal } = this;
    const { principal, workspace, policy } = client;
    const rules = [matchFor(question)];
    const { cwd } = request;
    const plan = { cwd, details: { terminal: terminal.id, question: rules[0]?.reason } };
    if (policy.settings.approval.unattended) {
      pipeline.record(client, plan, { decision: "deny", request, rules });
      return false;
    }
    const placement = { kind: "in_place", enforcement: ["text"], extras: [], prepared: [] } as const;
    const action = { principal, workspace, terminal, cwd, request, policyHash: policy.hash, rules, placement };
    const approval = pipeline.holds.addInProgress(client, action, this.resultAfterAnswer, (draft) => {
      pipeline.record(client, plan, { decision: "ask", request, rules, approval: draft });
    });
    this.#approval = approval;
    this.emit("hold");
    await approval.settled();
    if (approval.state !== "approved") return false;
    pipeline.record(client, plan, { decision: "allow", request, rules, approval });
    pipeline.holds.consume(approval);
    return true;
  }
}
