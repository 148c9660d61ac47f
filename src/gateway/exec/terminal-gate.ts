import { EventEmitter } from "node:events";
import type { Approval } from "../../approval/approval.js";
import { type HeldAction, maskedRequestText } from "../../approval/held-action.js";
import type { AuditEvent } from "../../audit/events.js";
import { messageOf } from "../../common/errors.js";
import { ellipsize } from "../../common/text/format.js";
import { ExecThrottle } from "../../limits/exec-throttle.js";
import type { ExecRequest } from "../../policy/request.js";
import type { Match, Verdict } from "../../policy/verdict.js";
import type { Confinement } from "../../sandbox/confinement.js";
import type { ExecHandler, HeldExec } from "../../sandbox/supervisor/supervisor.js";
import { shellTextOf } from "../../shell/shell-text.js";
import type { Client } from "../client.js";
import type { Confiner, ExecutionProfile } from "../elevation/confiner.js";
import { GitGuard, type GitReview, openQuestionOf, placementFor } from "../git/git-guard.js";
import { execEvent, type Ruling } from "../pipeline/decision-event.js";
import type { FollowUp, Pipeline } from "../pipeline/pipeline.js";
import type { DecisionBasis } from "../pipeline/plan.js";
import { CommandTracker } from "./command-tracker.js";
import { execFactsOf, executableOf, isHelper, losslessMatches, noteOf } from "./exec-facts.js";
import type { FileClock } from "./file-clock.js";
import { type GatedCommand, isGranted } from "./gated-command.js";
import type { ProcessOrigin } from "./lineage.js";

/** A program that was ended, for the next result to tell of. */
export interface ExecRefusal {
  readonly program: string;
  readonly why: string;
  readonly command: GatedCommand;
  readonly match?: Match;
  readonly approval?: Approval;
}

export interface GateParts {
  readonly pipeline: Pipeline;
  readonly confiner: Confiner;
  readonly clock: FileClock;
  readonly terminal: { readonly id: string; readonly name: string };
  readonly setting: ExecutionProfile;
  /** What a call gets that comes back for a held program. */
  readonly follow: FollowUp;
  /** Whether the terminal goes on with no client, so that a request is still worth making. */
  isKept(): boolean;
}

/** One program on its way through the gate. */
interface Case {
  readonly start: HeldExec;
  readonly request: ExecRequest;
  place: ProcessOrigin<GatedCommand>;
  readonly setting: ExecutionProfile;
  isGone?: boolean;
  approval?: Approval;
  /** The rules that an approval of its command does not cover for it, since it would lose more. Set once that is known. */
  exceeding?: readonly Match[];
  git?: GitReview;
  /** The digest of what a human has agreed to let git do. */
  gitApproved?: string;
}

interface Hold {
  readonly approval: Approval;
  readonly command: GatedCommand;
  /** Programs of the same command that the answer will settle too. */
  readonly followers: Set<Case>;
}

const REFRESH_MS = 1000;
const SHOWN_CHARS = 200;

/** Judges, holds and records every program that one terminal starts. */
export class TerminalGate extends EventEmitter<{ hold: [] }> {
  readonly throttle = new ExecThrottle(() => this.client.policy.settings.limits);
  readonly #commands: CommandTracker;
  readonly #git: GitGuard;
  readonly #holds = new Set<Hold>();
  /** Set from when a command is sent to run elsewhere, until the terminal's own shell gets its next. */
  #guest: { readonly setting: ExecutionProfile; root?: number } | undefined;
  #refusal: ExecRefusal | undefined;
  #refreshedAt = 0;

  constructor(
    /** The last one to run or type something in the terminal, whose policy judges. */
    public client: Client,
    private readonly parts: GateParts,
    command: string | undefined,
    basis: DecisionBasis,
  ) {
    super();
    this.setMaxListeners(0);
    this.#commands = new CommandTracker(parts.clock, command, basis);
    this.#git = new GitGuard(parts.confiner, parts.pipeline);
  }

  get isStartingUp(): boolean {
    return this.#commands.latest === this.#commands.startUp;
  }

  /** The first process of the command that was last sent to run elsewhere. */
  get elevatedRoot(): number | undefined {
    return this.#guest?.root;
  }

  /** A shell is given a new command. With `isNested`, that is the shell in the foreground and not the terminal's own. */
  beginCommand(client: Client, text: string, basis: DecisionBasis, root: number, isNested = false): void {
    this.client = client;
    if (!isNested) this.#guest = undefined;
    this.#git.beforeCommand(client, root, this.parts.setting);
    this.throttle.beginCommand();
    this.#commands.begin(text, basis, this.#guest?.root ?? root, isNested);
  }

  /** Text is typed to a program of the latest command. */
  extendCommand(client: Client, basis: DecisionBasis, root: number): void {
    this.client = client;
    this.#commands.extend(basis, this.#guest?.root ?? root);
  }

  /** For the terminal's own supervisor or, with a `setting`, for one that runs the latest command elsewhere. */
  handlerFor(setting: ExecutionProfile = this.parts.setting): ExecHandler {
    const guest = setting === this.parts.setting ? undefined : { setting, root: undefined as number | undefined };
    this.#guest = guest;
    const refusedUnseen = (pid: number, why = "The kernel does not show which program it is."): void => {
      this.#refusal ??= { program: `process ${pid}`, why, command: this.#commands.latest };
    };
    return {
      noteRoot: (root) => this.#git.watch(root, setting),
      decide: (start) => {
        if (guest) guest.root = start.root;
        try {
          this.#admit(start, setting);
        } catch (error) {
          start.answer(false);
          refusedUnseen(start.pid, messageOf(error));
        }
      },
      refusedUninspectable: refusedUnseen,
    };
  }

  /** The request to tell the agent of. `isCurrent`: the latest command waits for it. */
  pendingHold(): { approval: Approval; isCurrent: boolean } | undefined {
    const { latest } = this.#commands;
    const pending = [...this.#holds].filter(({ approval }) => approval.state === "pending");
    const hold = pending.find(({ command }) => command === latest) ?? pending[0];
    return hold && { approval: hold.approval, isCurrent: hold.command === latest };
  }

  takeRefusal(): (ExecRefusal & { readonly isCurrent: boolean }) | undefined {
    // A result is being made, and must not come ahead of the clean-up after git.
    this.#git.cleanUpFinished();
    const refusal = this.#refusal;
    this.#refusal = undefined;
    return refusal && { ...refusal, isCurrent: refusal.command === this.#commands.latest };
  }

  latestCommand(): { confinement?: Confinement; programsRun: GatedCommand["programsRun"]; mayLeave: boolean } {
    const { confinement } = this.#guest?.setting ?? this.parts.setting;
    const { programsRun } = this.#commands.latest;
    return { confinement, programsRun, mayLeave: this.client.policy.level !== "high" };
  }

  /** Whatever goes wrong, the program does not start. */
  #guarded(it: Case, work: () => Promise<void> | void): void {
    const fail = (error: unknown): void => this.#deny(it, { rules: [] }, messageOf(error));
    try {
      work()?.catch(fail);
    } catch (error) {
      fail(error);
    }
  }

  #admit(start: HeldExec, setting: ExecutionProfile): void {
    const file = executableOf(start, setting.confinement?.zones);
    if (file === undefined) {
      start.answer(true);
      return;
    }
    const place = this.#commands.place(start, setting !== this.parts.setting);
    const request: ExecRequest = { kind: "exec", tool: place.command.basis.tool, file, argv: start.argv };
    const it: Case = { start, request, place, setting };
    start.onGone = () => {
      it.isGone = true;
    };
    this.throttle.admit(start, () => this.#guarded(it, () => this.#examine(it)));
  }

  #examine(it: Case): Promise<void> | void {
    const { start, place, setting } = it;
    if (performance.now() - this.#refreshedAt > REFRESH_MS) {
      this.client.reloadPolicy();
      this.#refreshedAt = performance.now();
    }
    if (start.isTraced && this.client.policy.level === "high") {
      return this.#deny(
        it,
        { rules: [] },
        "At level high no program starts under a debugger, where it could be swapped.",
      );
    }
    const parent = isHelper(start, place, setting.confinement?.zones) ? place.parent?.program?.argv : undefined;
    const proceed = (): Promise<void> | void => (parent ? this.#pass(it, { rules: [] }) : this.#decide(it));
    const reviewing = this.#git.review(this.client, start, setting, parent);
    if (!reviewing) return proceed();
    return reviewing.then((review) => {
      it.git = review;
      return it.isGone ? undefined : proceed();
    });
  }

  /** No rule is in its way, but it may be git, and about to change a protected file. */
  #pass(it: Case, ruling: Omit<Ruling, "decision" | "request">): Promise<void> | void {
    const { git } = it;
    if (!git) return this.#allow(it, ruling);
    const unanswered = openQuestionOf(it.git, it.gitApproved);
    if (unanswered.length > 0) return this.#ask(it, unanswered);
    const rules = git.question ? [git.question.match, ...ruling.rules] : ruling.rules;
    return this.#git.prepare(git, it.start).then(() => (it.isGone ? undefined : this.#allow(it, { ...ruling, rules })));
  }

  #decide(it: Case, harmless?: readonly Match[]): Promise<void> | void {
    const { start, request, place, setting } = it;
    const { client, parts } = this;
    const { thawed } = parts.pipeline;
    if (thawed) return thawed.then(() => (it.isGone ? undefined : this.#decide(it, harmless)));
    const zones = setting.confinement?.zones;
    const isShielded = zones !== undefined || client.enforcement.sandbox !== undefined;
    const exec = execFactsOf(start, place.command, { zones, isShielded, baseline: client.keptEnv });
    const approved = (match: Match): boolean =>
      (place.command.covers(match) && !it.exceeding?.some(({ id }) => id === match.id)) ||
      isGranted(match, place.member.granted) ||
      (match.id === "judge.not-allowed" && (place.member.isLifted || place.command === this.#commands.startUp)) ||
      harmless?.some(({ id }) => id === match.id) === true;
    const verdict: Verdict = parts.pipeline.judge(client, request, start.cwd, { exec, approved, zones });
    if (verdict.decision === "deny") return this.#deny(it, verdict, "The policy denies it.");
    const counting = it.exceeding ? undefined : place.command.exceeding(verdict.rules);
    if (counting) {
      return counting.then((exceeding) => {
        it.exceeding = exceeding;
        return it.isGone ? undefined : this.#decide(it, harmless);
      });
    }
    if (verdict.decision === "allow") return this.#pass(it, verdict);
    const asking = verdict.rules.filter((match) => match.decision === "ask" && !approved(match));
    if (harmless) return this.#ask(it, [...asking, ...openQuestionOf(it.git, it.gitApproved)]);
    return losslessMatches(asking, exec, zones).then((found) => (it.isGone ? undefined : this.#decide(it, found)));
  }

  #ask(it: Case, rules: readonly Match[]): Promise<void> | void {
    const { start, request, place, setting } = it;
    const { client, parts } = this;
    this.#commands.separateJobs(start.root);
    const command = place.member.command ?? place.command;
    it.place = { ...place, command };
    if (rules.some(({ id }) => command.refused.has(id))) {
      return this.#deny(it, { rules }, "A human has already denied this command the same.");
    }
    const isAsked = ({ approval }: Hold): boolean =>
      rules.every(({ id }) => approval.action.rules.some((match) => match.id === id));
    const earlier = [...this.#holds].find((hold) => hold.command === command && isAsked(hold));
    if (earlier) {
      earlier.followers.add(it);
      start.onGone = () => {
        it.isGone = true;
        earlier.followers.delete(it);
      };
      return;
    }

    const action: HeldAction = {
      principal: client.principal,
      workspace: client.workspace,
      terminal: parts.terminal,
      cwd: start.cwd,
      request,
      policyHash: client.policy.hash,
      rules,
      placement: placementFor(it.git, parts.confiner.inPlacePlacement(client, setting, rules)),
      origin: { command: command.text, parents: this.#commands.lineage.parentsOf(start).map(shellTextOf) },
    };
    const grant = parts.pipeline.grantCovering(client, action);
    if (grant) {
      // It was given for this one program, so it goes to those below it and to none beside it.
      place.member.granted = [...(place.member.granted ?? []), ...rules];
      return this.#pass(it, { rules, grant });
    }
    if (client.policy.settings.approval.unattended || (client.isDisconnected && !parts.isKept())) {
      return this.#deny(it, { rules }, "It needs a human, and none is there to ask.");
    }
    const record = (approval: Approval): void =>
      parts.pipeline.append(client, this.#eventOf(it, { decision: "ask", rules, approval }));
    const hold: Hold = {
      approval: parts.pipeline.holdInProgress(client, action, parts.follow, record),
      command,
      followers: new Set(),
    };
    this.#holds.add(hold);
    start.onGone = () => {
      it.isGone = true;
      parts.pipeline.withdraw(hold.approval);
    };
    void hold.approval.settled().then(() => this.#settle(it, hold));
    this.emit("hold");
  }

  #settle(it: Case, hold: Hold): void {
    const { approval, command, followers } = hold;
    const { rules } = approval.action;
    this.#holds.delete(hold);
    this.#guarded(it, () => {
      if (it.isGone) return this.parts.pipeline.withdraw(approval);
      if (approval.state === "approved") return this.#resume(it, approval);
      const isDenied = approval.state === "denied";
      if (isDenied) for (const { id } of rules) command.refused.add(id);
      this.#deny(it, { rules, approval }, isDenied ? "A human denied it." : `Its request is ${approval.state}.`);
    });
    for (const follower of followers) {
      follower.exceeding = undefined;
      this.#guarded(follower, () => this.#examine(follower));
    }
  }

  /** Judged again, since the policy or what the paths lead to may have changed while the human looked. */
  #resume(it: Case, approval: Approval): Promise<void> | void {
    it.place.command.cover(approval.action.rules, false, approval.loss.approved());
    this.parts.pipeline.consume(approval);
    this.client.reloadPolicy();
    it.approval = approval;
    it.exceeding = [];
    it.gitApproved = it.git?.question?.digest;
    return this.#examine(it);
  }

  #allow(it: Case, ruling: Omit<Ruling, "decision" | "request">): void {
    const { start, place } = it;
    this.parts.pipeline.append(this.client, this.#eventOf(it, { approval: it.approval, ...ruling, decision: "allow" }));
    start.answer(true);
    place.member.program = noteOf(start);
    place.member.isLifted ||= ruling.rules.some(({ liftsTree }) => liftsTree);
    place.command.noteProgram(start.argv);
  }

  #deny(it: Case, ruling: Omit<Ruling, "decision" | "request">, why: string): void {
    const { start, request, place } = it;
    start.answer(false);
    this.parts.pipeline.tryAppend(this.#eventOf(it, { ...ruling, decision: "deny" }));
    // The latest command's first refusal is kept: later ones often only follow from it.
    if (this.#refusal?.command === this.#commands.latest) return;
    const program = ellipsize(maskedRequestText(request, this.client.mask), SHOWN_CHARS);
    this.#refusal = { program, why, command: place.command, match: ruling.rules[0], approval: ruling.approval };
  }

  #eventOf({ start, request, place, setting }: Case, ruling: Omit<Ruling, "request">): AuditEvent {
    const process = {
      ...start,
      parent: place.parentPid,
      call: place.command.basis.call,
      terminal: this.parts.terminal.id,
    };
    return execEvent(this.client, process, setting, { ...ruling, request });
  }
}
