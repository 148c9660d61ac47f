import { type HeldAction, maskedArguments, maskedRequestText } from "../../approval/held-action.js";
import type { AuditEvent } from "../../audit/events.js";
import { messageOf } from "../../common/errors.js";
import { ellipsize } from "../../common/text/format.js";
import { ExecThrottle } from "../../limits/exec-throttle.js";
import type { Match } from "../../policy/verdict.js";
import type { Confinement } from "../../sandbox/confinement.js";
import type { ExecHandler, HeldExec } from "../../sandbox/supervisor/supervisor.js";
import type { Confiner, ExecutionProfile } from "../elevation/confiner.js";
import { stagesOf } from "../enforcement.js";
import { GitGuard, type GitReview } from "../git/git-guard.js";
import { AccessGate } from "../network/access-gate.js";
import type { Egress } from "../network/egress.js";
import { SandboxAccess } from "../network/sandbox-access.js";
import { type Ruling, rulingFields } from "../pipeline/decision-event.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import { CommandHolds } from "./command-holds.js";
import { executableOf, isHelper, programSummary, startedAsOf } from "./exec-facts.js";
import type { ExecOwner, GatedProgram } from "./exec-owner.js";
import { judgeProgram, type ProgramVerdict } from "./judge-program.js";

type DecisionReasons = Pick<Ruling, "rules" | "approval" | "grant">;

const POLICY_RELOAD_MS = 1000;
const SHOWN_CHARS = 200;
const NO_RULES: ProgramVerdict = { decision: "allow", rules: [] };

/** Throttles, judges, holds and records every program of one terminal, upstream server or wrapped agent. */
export class ExecGate {
  readonly throttle = new ExecThrottle(() => this.owner.client.policy.settings.limits);
  readonly holds: CommandHolds;
  readonly git: GitGuard;
  readonly access: AccessGate;
  readonly #sandboxes = new WeakMap<ExecutionProfile, SandboxAccess>();
  #reloadedAt = 0;

  constructor(
    private readonly owner: ExecOwner,
    private readonly pipeline: Pipeline,
    private readonly confiner: Confiner,
    private readonly egress: Egress,
  ) {
    this.holds = new CommandHolds(pipeline.holds);
    this.git = new GitGuard(confiner, pipeline);
    this.access = new AccessGate(owner, pipeline, this.holds);
  }

  /** For a supervisor whose programs run under `profile`. */
  handlerFor(profile: ExecutionProfile): ExecHandler {
    const refusedUninspectable = (pid: number, why = "The kernel does not show which program it is."): void =>
      this.owner.onRefusal({ pid, program: `process ${pid}`, why, command: this.owner.activeCommand });
    const { confinement } = profile;
    const startNetwork = async (folder: string, confined: Confinement): Promise<SandboxAccess> => {
      const parts = { owner: this.owner, gate: this.access, confiner: this.confiner, egress: this.egress };
      const sandbox = await SandboxAccess.start(parts, profile, confined, folder);
      this.#sandboxes.set(profile, sandbox);
      return sandbox;
    };
    return {
      startNetwork: confinement && ((folder) => startNetwork(folder, confinement)),
      noteRoot: (root) => {
        this.git.watch(root, profile, this.sandboxOf(profile)?.zones);
        this.sandboxOf(profile)?.noteRoot(root);
      },
      decide: (exec) => {
        try {
          this.#admit(exec, profile);
        } catch (error) {
          refusedUninspectable(exec.pid, messageOf(error));
          exec.answer(false);
        }
      },
      refusedUninspectable,
    };
  }

  sandboxOf(profile: ExecutionProfile): SandboxAccess | undefined {
    return this.#sandboxes.get(profile);
  }

  #admit(exec: HeldExec, profile: ExecutionProfile): void {
    const file = executableOf(exec, profile.confinement?.zones);
    if (file === undefined) {
      exec.answer(true);
      return;
    }
    const origin = this.owner.originOf(exec, profile);
    const request = { kind: "exec", tool: origin.command.basis.tool, file, argv: exec.argv } as const;
    const program: GatedProgram = { exec, request, profile, origin, isGone: false };
    exec.onGone = () => {
      program.isGone = true;
    };
    // Any error keeps the program from starting.
    this.throttle.admit(exec, () =>
      this.#decide(program).catch((error) => this.#deny(program, NO_RULES, messageOf(error))),
    );
  }

  /** An ordinary program is answered synchronously: only git, a count of loss, a freeze and a human are awaited. */
  async #decide(program: GatedProgram, isJustApproved = false): Promise<void> {
    const { exec, origin, profile } = program;
    const { client } = this.owner;
    if (isJustApproved || performance.now() - this.#reloadedAt > POLICY_RELOAD_MS) {
      client.reloadPolicy();
      this.#reloadedAt = performance.now();
    }
    if (exec.isTraced && client.policy.level === "high") {
      const why = "At level high no program starts under a debugger, where it could be swapped.";
      return this.#deny(program, NO_RULES, why);
    }
    // A helper shares the verdict on its parent, so it is not judged again.
    const parentArgv = isHelper(exec, origin, profile.confinement?.zones) ? origin.parent?.program?.argv : undefined;
    const reviewing = this.git.review(client, exec, profile, parentArgv);
    const git = reviewing && (await reviewing);
    const judging = parentArgv ? NO_RULES : judgeProgram(program, this.owner, this.pipeline, isJustApproved);
    const verdict = judging instanceof Promise ? await judging : judging;
    if (program.isGone) return;
    if (verdict.decision === "deny") return this.#deny(program, verdict, "The policy denies it.");
    const gitRules = git?.question && git.question.digest !== program.approvedGitDigest ? [git.question.match] : [];
    if (verdict.decision === "ask") return this.#ask(program, [...verdict.rules, ...gitRules], git);
    return gitRules.length > 0 ? this.#ask(program, gitRules, git) : this.#allow(program, verdict, git);
  }

  async #ask(program: GatedProgram, rules: readonly Match[], git: GitReview | undefined): Promise<void> {
    const { exec, request, origin } = program;
    const { client, terminal } = this.owner;
    const { placement, parents, ...holding } = this.owner.prepareHold(program, rules);
    const { command } = origin;
    const action: HeldAction = {
      principal: client.principal,
      workspace: client.workspace,
      terminal,
      cwd: exec.cwd,
      request,
      policyHash: client.policy.hash,
      rules,
      placement: { ...placement, prepared: [...placement.prepared, ...(git?.question?.agentSetup ?? [])] },
      origin: { command: command.text, parents },
    };
    const gone = new AbortController();
    exec.onGone = () => {
      program.isGone = true;
      gone.abort();
    };
    const outcome = await this.holds.ask({
      client,
      command,
      action,
      ...holding,
      signal: gone.signal,
      record: (approval) => this.pipeline.append(client, this.#eventOf(program, { decision: "ask", rules, approval })),
      onHold: (approval) => this.owner.onHold(approval, command),
    });
    if (program.isGone) return;
    if (outcome.kind === "refused") return this.#deny(program, { rules, approval: outcome.approval }, outcome.why);
    if (outcome.kind === "granted") {
      // The grant names this one program, so it extends to its descendants and not to its siblings.
      origin.process.granted = [...(origin.process.granted ?? []), ...rules];
      return this.#allow(program, { rules, grant: outcome.grant }, git);
    }
    if (outcome.kind === "approved") {
      program.approval = outcome.approval;
      program.approvedGitDigest = git?.question?.digest;
      await this.owner.catchUp();
    }
    // The policy, or what the paths resolve to, may have changed while the human was deciding.
    return this.#decide(program, outcome.kind === "approved");
  }

  async #allow(program: GatedProgram, reasons: DecisionReasons, git: GitReview | undefined): Promise<void> {
    const { exec, origin, approval } = program;
    const starting = this.owner.beforeStart?.(program);
    if (starting) await starting;
    if (git) await this.git.prepare(git, exec);
    if (program.isGone) return;
    const rules = git?.question ? [git.question.match, ...reasons.rules] : reasons.rules;
    const event = this.#eventOf(program, { decision: "allow", rules, approval, grant: reasons.grant });
    this.pipeline.append(this.owner.client, event);
    exec.answer(true);
    origin.process.program = programSummary(exec);
    origin.process.startedAs = startedAsOf(exec, this.owner.client);
    origin.process.isAllowedTree ||= rules.some(({ liftsTree }) => liftsTree);
    origin.command.noteProgram(exec.argv);
  }

  #deny(program: GatedProgram, { rules, approval }: DecisionReasons, why: string): void {
    const { exec, origin, request } = program;
    try {
      this.pipeline.tryAppend(this.#eventOf(program, { decision: "deny", rules, approval }));
      const text = ellipsize(maskedRequestText(request, this.owner.client.mask), SHOWN_CHARS);
      this.owner.onRefusal({ pid: exec.pid, program: text, why, command: origin.command, match: rules[0], approval });
    } finally {
      exec.answer(false);
    }
  }

  #eventOf({ exec, request, origin, profile }: GatedProgram, ruling: Omit<Ruling, "request">): AuditEvent {
    const { client, terminal } = this.owner;
    return {
      type: "exec",
      call: origin.command.basis.call,
      principal: client.principal,
      terminal: terminal?.id,
      pid: exec.pid,
      parent: origin.parentPid,
      cwd: exec.cwd,
      file: request.file,
      argv: maskedArguments(request.argv, client.mask),
      traced: exec.isTraced || undefined,
      ...rulingFields(ruling),
      policy: client.policy.hash,
      enforcement: stagesOf(profile),
    };
  }
}
