import { setTimeout as sleep } from "node:timers/promises";
import type { AnswerSource, ApprovalRequest } from "../../approval/approval-request.js";
import type { ApprovalQueue } from "../../approval/queue.js";
import { advice, joinMessages, type Message, NAME } from "../../common/advice.js";
import { GateError } from "../../common/errors.js";
import { remoteName } from "../../policy/request.js";
import type { Match } from "../../policy/verdict.js";
import type { Client } from "../client.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { Call, CallWait } from "../pipeline/plan.js";
import { planTool } from "../pipeline/tool-plan.js";
import type { ManagedTerminal } from "../registry/managed-terminal.js";
import type { TerminalRegistry } from "../registry/terminal-registry.js";
import { deniedResult, heldResult, humanDeniedResult, type Result } from "../result.js";
import { readResultOf } from "../tools/terminal-result.js";
import { DEFAULT_WAIT_MS, type WaitArguments } from "../wait-arguments.js";
import { receiversAt } from "./secret-receivers.js";

export interface SecretArguments {
  readonly terminal?: string;
  readonly prompt?: string;
  readonly wait_ms?: number;
  readonly literal?: WaitArguments["literal"];
}

interface SecretRequest {
  readonly approval: ApprovalRequest;
  readonly managed: ManagedTerminal;
  /** Identifies the prompt that the human was asked about. */
  readonly identity: string;
  readonly facts: readonly string[];
  isReported: boolean;
}

const SECRET_MATCH: Match = {
  id: "secret.asked",
  decision: "ask",
  reason: "Only a human types a password.",
  source: "ptygate",
  unsettled: true,
};

/** The kernel truncates a longer line on some systems. */
const MAX_SECRET_BYTES = 1000;
/** A program that was started a moment ago is given this long to get to its prompt. */
const PROMPT_WAIT_MS = 1500;
const POLL_INTERVAL_MS = 2000;
/** How much of the screen the human is shown with the prompt. */
const LAST_LINES = 6;

/** `terminal_secret`: has a human type a password at a real prompt, and keeps it out of results and records. */
export class SecretRequests {
  readonly #latest = new WeakMap<ManagedTerminal, SecretRequest>();
  readonly #byApproval = new WeakMap<ApprovalRequest, SecretRequest>();

  constructor(
    private readonly terminals: TerminalRegistry,
    private readonly pipeline: Pipeline,
    private readonly queue: ApprovalQueue,
  ) {}

  ask(
    call: Call,
    managed: ManagedTerminal,
    { prompt, wait_ms = DEFAULT_WAIT_MS.human, literal }: SecretArguments,
  ): Promise<Result> {
    const { client } = call;
    const args = { prompt, wait_ms, literal };
    const planner = planTool(call, args, managed, async (wait) => {
      if (client.policy.settings.approval.unattended) {
        return deniedResult(SECRET_MATCH, managed.id, "The policy says that no human is there to ask.");
      }
      // The secret would be appended to a password that a human has begun to type there.
      if (managed.terminal.isHumanTyping) await managed.terminal.awaitHuman(wait, true);
      const secretRequest = await managed.input.inTurn(() => this.#request(call, managed, prompt));
      const { approval } = secretRequest;
      await approval.settled(AbortSignal.any([wait.signal, AbortSignal.timeout(wait.waitMs)]));
      if (approval.state === "pending") return heldResult(approval, client.mask);
      secretRequest.isReported = true;
      if (approval.state === "denied") return humanDeniedResult(approval, client.mask);
      if (approval.state === "used") return this.#resultAfterAnswer(client, secretRequest, wait);
      throw new GateError(approval.state === "expired" ? "expired" : "stale", {
        what: "No secret was typed.",
        why: approval.state === "expired" ? "Nobody answered in time." : "The prompt has gone.",
        next: advice`See what the terminal shows with ${NAME.read}.`,
      });
    });
    return this.pipeline.submit(client, () => {
      this.terminals.useForInput(client, managed);
      return planner();
    });
  }

  async supply(approval: ApprovalRequest, value: string, { by, via }: AnswerSource): Promise<void> {
    const secretRequest = this.#byApproval.get(approval);
    const refuse = (code: "invalid" | "stale", why: string, next: Message): GateError =>
      new GateError(code, { what: "Nothing was typed.", why, next });
    if (!secretRequest)
      throw refuse("invalid", `Request ${approval.id} asks for approval, not for a secret.`, "Approve or deny it.");
    if (/\p{Cc}/u.test(value) || Buffer.byteLength(value) > MAX_SECRET_BYTES) {
      const why = `A secret is one line of up to ${MAX_SECRET_BYTES} bytes, with no control characters.`;
      throw refuse("invalid", why, "Try again.");
    }
    const { managed, identity, facts } = secretRequest;
    await managed.input.inTurn(async () => {
      const prompt = await managed.terminal.human.passwordPrompt();
      const stale = (why: string): GateError => {
        this.pipeline.holds.withdraw(approval);
        return refuse("stale", why, "The agent can ask again.");
      };
      if (prompt?.identity !== identity || approval.state !== "pending")
        throw stale("That prompt has gone, or something else was typed there.");
      if (!receiversAt(prompt, managed).facts.every((fact) => facts.includes(fact)))
        throw stale("What runs in that terminal is no longer what you were shown.");
      const { principal, secret } = approval.action;
      const programs = secret?.programs.map(({ command }) => command) ?? [];
      const { owner, id: terminal } = managed;
      const fields = { approval_id: approval.id, principal, by, via };
      this.pipeline.append(owner, { type: "approval", ...fields, state: "approved", scope: "once" });
      this.pipeline.append(owner, { type: "secret", ...fields, terminal, verified: prompt.isVerified, programs });
      if (value !== "") managed.rememberSecret(value);
      managed.recording?.marker(`a human typed a secret: ${approval.id}`);
      managed.input.clearPending();
      managed.terminal.human.typeSecret(value);
      this.queue.settle(approval, { decision: "approve", by, via });
      this.queue.use(approval);
    });
  }

  async #request(call: Call, managed: ManagedTerminal, justification: string | undefined): Promise<SecretRequest> {
    const { client, tool, signal } = call;
    const { terminal, id, name, spec } = managed;
    const earlier = this.#latest.get(managed);
    let prompt = await terminal.human.passwordPrompt();
    const isAnswered = earlier?.approval.answer !== undefined && !earlier.isReported;
    if (earlier && isAnswered && (!prompt || prompt.identity === earlier.identity)) return earlier;
    if (!prompt && terminal.state === "running") {
      await terminal.read({ view: "tail", lines: 1 }, { waitMs: PROMPT_WAIT_MS, signal });
      prompt = await terminal.human.passwordPrompt();
    }
    if (!prompt) throw noPromptError(managed);
    if (earlier?.approval.state === "pending" && earlier.identity === prompt.identity) return earlier;
    if (earlier) this.pipeline.holds.withdraw(earlier.approval);

    const { principal, workspace, policy } = client;
    const request = { kind: "tool", tool } as const;
    const rules = [SECRET_MATCH];
    const placement = { kind: "in_place", enforcement: managed.currentStages, extras: [], prepared: [] } as const;
    const { programs, warnings, facts } = receiversAt(prompt, managed);
    const last_lines = await terminal.human.lastLines(LAST_LINES);
    const remote = spec.remote && remoteName(spec.remote);
    const secret = { line: prompt.line, last_lines, verified: prompt.isVerified, remote, programs, warnings };
    const { cwd } = terminal;
    const origin = { principal, workspace, terminal: { id, name }, cwd };
    const action = { ...origin, request, policyHash: policy.hash, rules, placement, secret };
    const resultAfterAnswer = (caller: Client, wait: CallWait): Promise<Result> =>
      this.#resultAfterAnswer(caller, secretRequest, wait);
    const approval = this.pipeline.holds.addInProgress(client, action, resultAfterAnswer, (draft) => {
      draft.justification = justification;
      this.pipeline.record(client, { managed, cwd }, { decision: "ask", request, rules, approval: draft });
    });
    const secretRequest = { approval, managed, identity: prompt.identity, facts, isReported: false };
    this.#latest.set(managed, secretRequest);
    this.#byApproval.set(approval, secretRequest);
    void this.#withdrawOnceGone(secretRequest);
    return secretRequest;
  }

  async #withdrawOnceGone({ approval, managed, identity }: SecretRequest): Promise<void> {
    while (approval.state === "pending") {
      await sleep(POLL_INTERVAL_MS, undefined, { ref: false });
      const prompt = approval.state === "pending" ? await managed.terminal.human.passwordPrompt() : undefined;
      if (prompt?.identity !== identity) this.pipeline.holds.withdraw(approval);
    }
  }

  async #resultAfterAnswer(
    caller: Client,
    secretRequest: SecretRequest,
    { signal, literal }: CallWait,
  ): Promise<Result> {
    const managed = this.terminals.use(caller, secretRequest.managed);
    const wasTyped = secretRequest.approval.state === "used";
    secretRequest.isReported = true;
    const wait = { waitMs: wasTyped ? DEFAULT_WAIT_MS.send : 0, signal, literal };
    const result = await readResultOf(managed, wait);
    const isAskedAgain =
      wasTyped && result.status === "waiting_input" && (await managed.terminal.human.passwordPrompt());
    const hint = isAskedAgain
      ? joinMessages("It asks again, so the last one may have been wrong.", advice`Call ${NAME.secret} once more.`)
      : result.hint;
    return { ...result, hint, secret_typed: wasTyped };
  }
}

const noPromptError = ({ name, terminal }: ManagedTerminal): GateError =>
  new GateError("invalid", {
    what: "Nobody was asked for a secret.",
    why:
      terminal.state === "running"
        ? `Nothing in terminal "${name}" waits for a password with echo off.`
        : `Terminal "${name}" ${terminal.state === "ready" ? "is at its shell's prompt, where a secret would run as a command" : "has ended"}.`,
    next: "Start the program that asks for it, and call again at its prompt.",
  });
