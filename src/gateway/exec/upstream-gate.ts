import type { Approval } from "../../approval/approval.js";
import { type HeldAction, maskedRequestText } from "../../approval/held-action.js";
import type { Placement } from "../../approval/placement.js";
import type { AuditEvent } from "../../audit/events.js";
import { messageOf } from "../../common/errors.js";
import { processStatus } from "../../common/process/procfs.js";
import { ellipsize, joinSentences } from "../../common/text/format.js";
import { ExecThrottle } from "../../limits/exec-throttle.js";
import type { ExecRequest } from "../../policy/request.js";
import type { Match } from "../../policy/verdict.js";
import type { ExecHandler, HeldExec } from "../../sandbox/supervisor/supervisor.js";
import type { Client } from "../client.js";
import { type GitGuard, type GitReview, openQuestionOf, placementFor } from "../git/git-guard.js";
import { execEvent, type Ruling } from "../pipeline/decision-event.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { DecisionBasis } from "../pipeline/plan.js";
import { type InFlightCall, nowNs } from "../upstream/in-flight-call.js";
import type { ServerLaunch } from "../upstream/server-launch.js";
import { execFactsOf, executableOf } from "./exec-facts.js";
import { GatedCommand } from "./gated-command.js";

/** What the gate needs to know of its server. */
export interface Gated {
  readonly client: Client;
  readonly calls: ReadonlySet<InFlightCall>;
  readonly placement: Placement;
  awaitingHuman<Value>(answer: Promise<Value>): Promise<Value>;
}

/** One program on its way through the gate. */
interface Case {
  readonly start: HeldExec;
  readonly request: ExecRequest;
  readonly call: InFlightCall | undefined;
  readonly command: GatedCommand;
  readonly approval?: Approval;
  readonly git?: GitReview;
  /** The digest of what a human has agreed to let git do. */
  readonly gitApproved?: string;
}

type Denial = { readonly decision: "deny"; readonly rules: readonly Match[]; readonly why: string };
type Question = { readonly decision: "ask"; readonly rules: readonly Match[]; action: HeldAction; call: InFlightCall };
type Finding = Denial | Question | (Pick<Ruling, "rules" | "grant"> & { readonly decision: "allow" });

const denial = (rules: readonly Match[], why: string): Denial => ({ decision: "deny", rules, why });

const SHOWN_CHARS = 200;

/**
 * Judges and records the programs that a stdio server starts, so that a shell behind a tool is no way around the rules.
 * Which of several calls a program belongs to cannot be seen, and it is put down to the latest.
 */
export class UpstreamGate implements ExecHandler {
  readonly #idle: GatedCommand;
  readonly #throttle = new ExecThrottle(() => this.server.client.policy.settings.limits);

  constructor(
    private readonly server: Gated,
    private readonly pipeline: Pipeline,
    private readonly git: GitGuard,
    private readonly launch: ServerLaunch,
    start: Pick<DecisionBasis, "call" | "tool">,
    /** Never true again once its own process has begun to serve, whatever later ones do. */
    private readonly isStarting: () => boolean,
  ) {
    this.#idle = new GatedCommand(start.tool, start, nowNs());
  }

  noteRoot(root: number): void {
    this.git.watch(root, this.launch.profile);
  }

  decide(start: HeldExec): void {
    const call = [...this.server.calls].at(-1);
    const command = call?.command ?? this.#idle;
    const file = executableOf(start, this.launch.profile.confinement?.zones);
    if (file === undefined) {
      start.answer(true);
      return;
    }
    const request: ExecRequest = { kind: "exec", tool: command.basis.tool, file, argv: start.argv };
    this.#throttle.admit(start, () => void this.#settle({ start, call, command, request }));
    if (call) call.slowdown ??= this.#throttle.takeWarning();
  }

  refusedUninspectable(pid: number): void {
    const call = [...this.server.calls].at(-1);
    if (call)
      call.notice ??= `ptygate refused a program to process ${pid}, since the kernel does not show which it is.`;
  }

  /** Whatever goes wrong, the program does not start. */
  async #settle(given: Case): Promise<void> {
    try {
      const reviewing = this.git.review(this.server.client, given.start, this.launch.profile);
      let isGone = false;
      given.start.onGone = () => {
        isGone = true;
      };
      const it = { ...given, git: reviewing && (await reviewing) };
      if (isGone) return given.approval && this.pipeline.withdraw(given.approval);
      const ruling = this.#rule(it);
      if (ruling.decision === "deny") return this.#deny(it, ruling);
      if (ruling.decision === "ask") return this.#hold(it, ruling);
      if (it.git) await this.git.prepare(it.git, it.start);
      this.#allow(it, ruling);
    } catch (error) {
      this.#deny(given, denial([], messageOf(error)));
    }
  }

  #rule({ start, request, call, command, approval, git, gitApproved }: Case): Finding {
    const { pipeline, server } = this;
    const { client } = server;
    const placement = placementFor(git, server.placement);
    const { principal, workspace, policy, enforcement: layers, keptEnv } = client;
    if (start.isTraced && policy.level === "high") return denial([], "At level high nothing starts under a debugger.");
    if (approval) {
      if (approval.state !== "approved") return denial(approval.action.rules, `Its request is ${approval.state}.`);
      pipeline.consume(approval);
      command.cover(approval.action.rules, false);
    }
    const zones = this.launch.profile.confinement?.zones;
    const exec = execFactsOf(start, command, { zones, isShielded: !!layers.sandbox, baseline: keptEnv });
    // A human chose the server, and with it what it takes to start, unless the agent could have put that there.
    const { isolation: apart, warning } = this.launch;
    const isChosen = this.isStarting() && apart !== undefined && !warning;
    const approved = (match: Match): boolean => isChosen || match.id === "judge.not-allowed" || command.covers(match);
    // Without mounts its own folder goes by a name among ptygate's files, which no program may name.
    const asScratch = (text: string): string => (apart ? text.replaceAll(apart.scratch, "/tmp") : text);
    const judged = { ...request, file: asScratch(request.file), argv: request.argv.map(asScratch) };
    const verdict = pipeline.judge(client, judged, asScratch(start.cwd), { exec, approved, zones });
    const aboutGit = openQuestionOf(git, gitApproved);
    if (verdict.decision === "allow" && aboutGit.length === 0) return { decision: "allow", rules: verdict.rules };
    if (verdict.decision === "deny") return denial(verdict.rules, "The policy denies it.");
    const rules = [...verdict.rules.filter((match) => match.decision === "ask" && !approved(match)), ...aboutGit];
    const origin = { command: request.tool, parents: [] };
    const action = { principal, workspace, cwd: start.cwd, request, policyHash: policy.hash, rules, placement, origin };
    const grant = pipeline.grantCovering(client, action);
    if (grant) return { decision: "allow", rules, grant };
    if (!call || policy.settings.approval.unattended)
      return denial(rules, "It needs a human, and none is there to ask.");
    if (rules.some(({ id }) => command.refused.has(id))) return denial(rules, "A human has already denied the same.");
    return { decision: "ask", rules, action, call };
  }

  #allow(it: Case, ruling: Omit<Ruling, "request">): void {
    this.pipeline.append(this.server.client, this.#eventOf(it, ruling));
    it.start.answer(true);
    it.command.noteProgram(it.start.argv);
  }

  #deny(it: Case, ruling: Denial): void {
    const { start, request, call } = it;
    start.answer(false);
    this.pipeline.tryAppend(this.#eventOf(it, ruling));
    const program = ellipsize(maskedRequestText(request, this.server.client.mask), SHOWN_CHARS);
    const [match] = ruling.rules;
    const rule = match && `Rule ${match.id}: ${match.reason}`;
    if (call)
      call.notice ??= joinSentences(`ptygate ended \`${program}\`, which the server started.`, ruling.why, rule);
  }

  #hold(it: Case, { rules, action, call }: Question): void {
    const { pipeline, server } = this;
    const record = (approval: Approval): void =>
      pipeline.append(server.client, this.#eventOf(it, { decision: "ask", rules, approval }));
    const approval = pipeline.holdInProgress(
      server.client,
      action,
      (_caller, wait) => call.waitForResult(wait),
      record,
    );
    let isGone = false;
    it.start.onGone = () => {
      isGone = true;
      pipeline.withdraw(approval);
    };
    void server.awaitingHuman(approval.settled()).then(() => {
      if (approval.state === "denied") for (const { id } of rules) it.command.refused.add(id);
      if (!isGone) void this.#settle({ ...it, approval, gitApproved: it.git?.question?.digest });
    });
    call.hold(approval);
  }

  #eventOf({ start, request, command, approval }: Case, ruling: Omit<Ruling, "request">): AuditEvent {
    const process = { ...start, call: command.basis.call, parent: processStatus(start.pid)?.parent ?? 0 };
    return execEvent(this.server.client, process, this.launch.profile, { approval, ...ruling, request });
  }
}
