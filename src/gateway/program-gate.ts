import { EventEmitter } from "node:events";
import type { Approval } from "../approval/approval.js";
import type { HeldAction } from "../approval/held-action.js";
import { messageOf } from "../common/errors.js";
import { shortened } from "../common/wording.js";
import type { ExecRequest } from "../policy/request.js";
import type { Match, Verdict } from "../policy/verdict.js";
import type { Confinement } from "../sandbox/confinement.js";
import type { ExecGate, Start } from "../sandbox/supervisor.js";
import { shellTextOf } from "../shell/shell-text.js";
import type { Client } from "./client.js";
import type { Confiner, Setting } from "./confiner.js";
import type { FileClock } from "./file-clock.js";
import { GatedCommand } from "./gated-command.js";
import { Lineage, type Place } from "./lineage.js";
import type { Follow, Pipeline } from "./pipeline.js";
import type { Basis } from "./plan.js";
import { execFactsOf, fileOf, isHelper, losingNothing } from "./program-verdict.js";
import { execEvent, type Ruling } from "./records.js";

/** A program that was ended, for the next result to tell of. */
export interface Refusal {
  readonly program: string;
  readonly why: string;
  readonly match?: Match;
  readonly approval?: Approval;
}

export interface GateParts {
  readonly pipeline: Pipeline;
  readonly confiner: Confiner;
  readonly clock: FileClock;
  readonly terminal: { readonly id: string; readonly name: string };
  readonly setting: Setting;
  /** What a call gets that comes back for a held program. */
  readonly follow: Follow;
}

/** One program on its way through the gate. */
interface Case {
  readonly start: Start;
  readonly request: ExecRequest;
  readonly place: Place<GatedCommand>;
  readonly setting: Setting;
  isGone?: boolean;
  approval?: Approval;
}

interface Hold {
  readonly approval: Approval;
  readonly command: GatedCommand;
  /** Programs of the same command that the answer will settle too. */
  readonly followers: Case[];
}

const REFRESH_MS = 1000;
const SHOWN_CHARS = 200;

/** Judges, holds and records every program that one terminal starts. */
export class ProgramGate extends EventEmitter<{ hold: [] }> {
  readonly #lineage = new Lineage<GatedCommand>();
  readonly #holds = new Set<Hold>();
  /** What a shell runs ahead of its first command: start-up files, which no agent can write at level high. */
  readonly #startUp: GatedCommand | undefined;
  #latest: GatedCommand;
  #orphans: GatedCommand;
  #latestSetting: Setting;
  #refusal: Refusal | undefined;
  #refreshedAt = 0;

  constructor(
    /** The last one to use the terminal, whose policy judges. */
    public client: Client,
    private readonly parts: GateParts,
    command: string | undefined,
    basis: Basis,
  ) {
    super();
    this.setMaxListeners(0);
    this.#latest = this.#orphans = this.#commandOf(command ?? "", basis);
    this.#startUp = command === undefined ? this.#latest : undefined;
    this.#latestSetting = parts.setting;
  }

  /** A shell is given a new command. With `isNested`, that is the shell in the foreground and not the terminal's own. */
  begin(text: string, basis: Basis, root: number, isNested = false): void {
    const last = this.#latest;
    const next = this.#commandOf(text, basis);
    // What an approval covers must not reach the jobs of other commands, nor theirs be lost to it.
    const hasJobs = (last.hasCover || next.hasCover) && this.#lineage.pin(root, last);
    if (isNested) this.#lineage.followForeground(root);
    this.#latest = next;
    this.#orphans = hasJobs && next.hasCover ? new GatedCommand(text, basis, next.sinceNs) : next;
    this.#latestSetting = this.parts.setting;
  }

  /** Text is typed to a program of the latest command. */
  extend({ approved, isGrant }: Basis): void {
    this.#latest.cover(approved, isGrant);
  }

  /** For the terminal's own supervisor or, with a `setting`, for one that runs the latest command elsewhere. */
  gateFor(setting?: Setting): ExecGate {
    const command = setting && this.#latest;
    if (setting) this.#latestSetting = setting;
    return {
      decide: (start) => this.#guarded(start, () => this.#admit(start, setting ?? this.parts.setting, command)),
      refusedUnseen: (pid) => {
        this.#refusal = { program: `process ${pid}`, why: "The kernel does not show which program it is." };
      },
    };
  }

  /** The request to tell the agent of. `isCurrent`: the latest command waits for it. */
  waiting(): { approval: Approval; isCurrent: boolean } | undefined {
    const pending = [...this.#holds].filter(({ approval }) => approval.state === "pending");
    const hold = pending.find(({ command }) => command === this.#latest) ?? pending[0];
    return hold && { approval: hold.approval, isCurrent: hold.command === this.#latest };
  }

  takeRefusal(): Refusal | undefined {
    const refusal = this.#refusal;
    this.#refusal = undefined;
    return refusal;
  }

  latest(): { confinement?: Confinement; programsRun: GatedCommand["programsRun"]; mayLeave: boolean } {
    const { confinement } = this.#latestSetting;
    return { confinement, programsRun: this.#latest.programsRun, mayLeave: this.client.policy.level !== "high" };
  }

  #commandOf(text: string, basis: Basis): GatedCommand {
    const command = new GatedCommand(text, basis, this.parts.clock.now());
    command.cover(basis.approved, basis.isGrant);
    return command;
  }

  /** Whatever goes wrong, the program does not start. */
  #guarded(start: Start, work: () => Promise<void> | void): void {
    const fail = (error: unknown): void => this.#refuse(start, { why: messageOf(error) });
    try {
      work()?.catch(fail);
    } catch (error) {
      fail(error);
    }
  }

  #admit(start: Start, setting: Setting, command: GatedCommand | undefined): Promise<void> | void {
    const file = fileOf(start, setting.confinement?.zones);
    if (file === undefined) return start.answer(true);
    if (performance.now() - this.#refreshedAt > REFRESH_MS) {
      this.client.refresh();
      this.#refreshedAt = performance.now();
    }
    const place = this.#lineage.place(start, command ?? this.#latest, command ?? this.#orphans);
    const request: ExecRequest = { kind: "exec", tool: place.command.basis.tool, file, argv: start.argv };
    const it: Case = { start, request, place, setting };
    start.onGone = () => {
      it.isGone = true;
    };
    if (start.isTraced && this.client.policy.level === "high") {
      return this.#deny(
        it,
        { rules: [] },
        "At level high no program starts under a debugger, where it could be swapped.",
      );
    }
    return isHelper(start, place) ? this.#allow(it, { rules: [] }) : this.#decide(it);
  }

  #decide(it: Case, harmless?: readonly Match[]): Promise<void> | void {
    const { start, request, place, setting } = it;
    const { client, parts } = this;
    const zones = setting.confinement?.zones;
    const isShielded = zones !== undefined || client.layers.sandbox !== undefined;
    const exec = execFactsOf(start, place.command, { zones, isShielded, baseline: client.keptEnv });
    const approved = (match: Match): boolean =>
      place.command.covers(match) ||
      (match.id === "judge.not-allowed" && (place.member.isLifted || place.command === this.#startUp)) ||
      harmless?.some(({ id }) => id === match.id) === true;
    const verdict: Verdict = parts.pipeline.judge(client, request, start.cwd, { exec, approved, zones });
    if (verdict.decision === "allow") return this.#allow(it, verdict);
    if (verdict.decision === "deny") return this.#deny(it, verdict, "The policy denies it.");
    const asking = verdict.rules.filter((match) => match.decision === "ask" && !approved(match));
    if (harmless) return this.#ask(it, asking);
    return losingNothing(asking, exec, start, zones).then((found) => (it.isGone ? undefined : this.#decide(it, found)));
  }

  #ask(it: Case, rules: readonly Match[]): Promise<void> | void {
    const { start, request, place, setting } = it;
    const { client, parts } = this;
    const { command } = place;
    if (rules.some(({ id }) => command.refused.has(id))) {
      return this.#deny(it, { rules }, "A human has already denied this command the same.");
    }
    const isAsked = ({ approval }: Hold): boolean =>
      rules.every(({ id }) => approval.action.rules.some((match) => match.id === id));
    const earlier = [...this.#holds].find((hold) => hold.command === command && isAsked(hold));
    if (earlier) return void earlier.followers.push(it);

    const action: HeldAction = {
      principal: client.principal,
      workspace: client.workspace,
      terminal: parts.terminal,
      cwd: start.cwd,
      request,
      policyHash: client.policy.hash,
      rules,
      placement: parts.confiner.inPlace(client, setting, rules),
      origin: { command: command.text, parents: this.#lineage.parentsOf(start).map(shellTextOf) },
    };
    const grant = parts.pipeline.grantCovering(action);
    if (grant) {
      command.cover(rules, true);
      return this.#allow(it, { rules, grant });
    }
    if (client.policy.settings.approval.unattended || client.hasLeft) {
      return this.#deny(it, { rules }, "It needs a human, and none is there to ask.");
    }
    const record = (approval: Approval): void => this.#record(it, { decision: "ask", rules, approval });
    const hold: Hold = {
      approval: parts.pipeline.holdProgram(client, action, parts.follow, record),
      command,
      followers: [],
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
    this.#guarded(it.start, () => {
      if (it.isGone) return this.parts.pipeline.withdraw(approval);
      if (approval.state === "approved") return this.#resume(it, approval);
      const isDenied = approval.state === "denied";
      if (isDenied) for (const { id } of rules) command.refused.add(id);
      this.#deny(it, { rules, approval }, isDenied ? "A human denied it." : `Its request is ${approval.state}.`);
    });
    for (const follower of followers.filter(({ isGone }) => !isGone)) {
      this.#guarded(follower.start, () => this.#decide(follower));
    }
  }

  /** Judged again, since the policy or what the paths lead to may have changed while the human looked. */
  #resume(it: Case, approval: Approval): Promise<void> | void {
    this.parts.pipeline.use(approval);
    this.client.refresh();
    it.place.command.cover(approval.action.rules, false);
    it.approval = approval;
    return this.#decide(it);
  }

  #allow(it: Case, ruling: Omit<Ruling, "decision" | "request">): void {
    const { start, place } = it;
    this.#record(it, { approval: it.approval, ...ruling, decision: "allow" });
    start.answer(true);
    place.member.program = start;
    place.member.isLifted ||= ruling.rules.some(({ liftsTree }) => liftsTree);
    place.command.noteProgram(start.argv);
  }

  #deny(it: Case, ruling: Omit<Ruling, "decision" | "request">, why: string): void {
    this.#refuse(it.start, { why, match: ruling.rules[0], approval: ruling.approval });
    this.#record(it, { ...ruling, decision: "deny" });
  }

  /** The first refusal is kept: later ones often only follow from it. */
  #refuse(start: Start, refusal: Omit<Refusal, "program">): void {
    start.answer(false);
    this.#refusal ??= { ...refusal, program: shortened(this.client.mask(shellTextOf(start.argv)), SHOWN_CHARS) };
  }

  #record({ start, request, place, setting }: Case, ruling: Omit<Ruling, "request">): void {
    const process = {
      ...start,
      parent: place.parentPid,
      call: place.command.basis.call,
      terminal: this.parts.terminal.id,
    };
    this.parts.pipeline.append(this.client, execEvent(this.client, process, setting, { ...ruling, request }));
  }
}
