import { setTimeout as sleep } from "node:timers/promises";
import type { Approval, Human } from "../../approval/approval.js";
import type { ApprovalQueue } from "../../approval/queue.js";
import { advice, joinMessages, type Message, NAME } from "../../common/advice.js";
import { GateError } from "../../common/errors.js";
import type { Match } from "../../policy/verdict.js";
import type { PasswordPrompt } from "../../terminal/input/password-prompt.js";
import type { Client } from "../client.js";
import type { Pipeline, Waiting } from "../pipeline/pipeline.js";
import type { Call } from "../pipeline/plan.js";
import { planTool } from "../pipeline/tool-plan.js";
import type { ManagedTerminal } from "../registry/managed-terminal.js";
import type { TerminalRegistry } from "../registry/terminal-registry.js";
import { deniedResult, heldResult, humanDeniedResult, type Result } from "../result.js";
import { terminalResultOf } from "../tools/terminal-result.js";
import { DEFAULT_WAIT_MS, type WaitArguments } from "../wait-arguments.js";
import { describeReceivers, receiversAt } from "./secret-receivers.js";

export interface SecretArguments {
  readonly terminal?: string;
  readonly prompt?: string;
  readonly wait_ms?: number;
  readonly literal?: WaitArguments["literal"];
}

interface SecretRequest {
  readonly approval: Approval;
  readonly managed: ManagedTerminal;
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

/** The kernel cuts a longer line on some systems. */
const MAX_SECRET_BYTES = 1000;
/** A program that was started a moment ago is given this long to get to its prompt. */
const PROMPT_WAIT_MS = 1500;
const POLL_INTERVAL_MS = 2000;

/** Has a human type a password at a real prompt, and keeps it from everything else. */
export class SecretRequests {
  readonly #latest = new WeakMap<ManagedTerminal, SecretRequest>();
  readonly #asked = new WeakMap<Approval, SecretRequest>();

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
      // The secret would join a password that a human has begun to type there.
      if (managed.terminal.isHumanTyping) await managed.terminal.awaitHuman(wait, true);
      const asked = await managed.input.inTurn(() => this.#request(call, managed, prompt));
      const { approval } = asked;
      await approval.settled(AbortSignal.any([wait.signal, AbortSignal.timeout(wait.waitMs)]));
      if (approval.state === "pending") return heldResult(approval, client.mask);
      asked.isReported = true;
      if (approval.state === "denied") return humanDeniedResult(approval);
      if (approval.state === "used") return this.#follow(client, asked, wait);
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

  async supply(approval: Approval, value: string, { by, via }: Human): Promise<void> {
    const asked = this.#asked.get(approval);
    const refuse = (code: "invalid" | "stale", why: string, next: Message): GateError =>
      new GateError(code, { what: "Nothing was typed.", why, next });
    if (!asked)
      throw refuse("invalid", `Request ${approval.id} asks for approval, not for a secret.`, "Approve or deny it.");
    if (/\p{Cc}/u.test(value) || Buffer.byteLength(value) > MAX_SECRET_BYTES) {
      throw refuse(
        "invalid",
        `A secret is one line of up to ${MAX_SECRET_BYTES} bytes, with no control characters.`,
        "Try again.",
      );
    }
    const { managed, identity, facts } = asked;
    await managed.input.inTurn(async () => {
      const now = await managed.terminal.human.passwordPrompt();
      if (now?.identity !== identity || approval.state !== "pending") {
        this.pipeline.withdraw(approval);
        throw refuse("stale", "That prompt has gone, or something else was typed there.", "The agent can ask again.");
      }
      if (!receiversAt(now, managed).facts.every((fact) => facts.includes(fact))) {
        this.pipeline.withdraw(approval);
        throw refuse(
          "stale",
          "What runs in that terminal is no longer what you were shown.",
          "The agent can ask again.",
        );
      }
      const { principal, secret } = approval.action;
      const programs = secret?.programs.map(({ command }) => command) ?? [];
      const about = { approval_id: approval.id, principal, by, via };
      this.pipeline.append(managed.owner, { type: "approval", ...about, state: "approved", scope: "once" });
      this.pipeline.append(managed.owner, {
        type: "secret",
        ...about,
        terminal: managed.id,
        verified: now.isVerified,
        programs,
      });
      if (value !== "") managed.rememberSecret(value);
      managed.recording?.marker(`a human typed a secret: ${approval.id}`);
      managed.input.clearPending();
      managed.terminal.human.typeSecret(value);
      this.queue.settle(approval, { decision: "approve", by, via });
      this.queue.use(approval);
    });
  }

  async #request(
    { client, tool, signal }: Call,
    managed: ManagedTerminal,
    words: string | undefined,
  ): Promise<SecretRequest> {
    const { terminal, id, name } = managed;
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
    if (earlier) this.pipeline.withdraw(earlier.approval);

    const { principal, workspace, policy } = client;
    const request = { kind: "tool", tool } as const;
    const rules = [SECRET_MATCH];
    const placement = { kind: "in_place", enforcement: managed.currentStages, extras: [], prepared: [] } as const;
    const receivers = receiversAt(prompt, managed);
    const secret = await describeReceivers(managed, prompt, receivers);
    const { cwd } = terminal;
    const action = {
      principal,
      workspace,
      terminal: { id, name },
      cwd,
      request,
      policyHash: policy.hash,
      rules,
      placement,
      secret,
    };
    const follow = (caller: Client, waiting: Waiting): Promise<Result> => this.#follow(caller, asked, waiting);
    const approval = this.pipeline.holdInProgress(client, action, follow, (draft) => {
      draft.justification = words;
      this.pipeline.record(client, { managed, cwd }, { decision: "ask", request, rules, approval: draft });
    });
    const asked: SecretRequest = {
      approval,
      managed,
      identity: prompt.identity,
      facts: receivers.facts,
      isReported: false,
    };
    this.#latest.set(managed, asked);
    this.#asked.set(approval, asked);
    void this.#withdrawOnceGone(asked, prompt);
    return asked;
  }

  async #withdrawOnceGone({ approval, managed }: SecretRequest, { identity }: PasswordPrompt): Promise<void> {
    while (approval.state === "pending") {
      await sleep(POLL_INTERVAL_MS, undefined, { ref: false });
      const now = approval.state === "pending" ? await managed.terminal.human.passwordPrompt() : undefined;
      if (now?.identity !== identity) this.pipeline.withdraw(approval);
    }
  }

  async #follow(caller: Client, asked: SecretRequest, { signal, literal }: Waiting): Promise<Result> {
    const managed = this.terminals.use(caller, asked.managed);
    const wasTyped = asked.approval.state === "used";
    asked.isReported = true;
    const wait = { waitMs: wasTyped ? DEFAULT_WAIT_MS.send : 0, signal, literal };
    const result = await terminalResultOf(managed, wait, "reads", (until) =>
      managed.terminal.read({ view: "new" }, until),
    );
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
