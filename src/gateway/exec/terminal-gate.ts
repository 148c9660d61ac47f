import { EventEmitter } from "node:events";
import type { ApprovalRequest } from "../../approval/approval-request.js";
import type { ExecThrottle } from "../../limits/exec-throttle.js";
import type { Match } from "../../policy/verdict.js";
import type { LiveMounts } from "../../sandbox/backends/live-mounts.js";
import type { Confinement } from "../../sandbox/confinement.js";
import type { ProgramSpec } from "../../sandbox/supervisor/launch-plan.js";
import type { ExecHandler } from "../../sandbox/supervisor/supervisor.js";
import { shellTextOf } from "../../shell/shell-text.js";
import type { Client } from "../client.js";
import type { Confiner, ExecutionProfile } from "../elevation/confiner.js";
import type { Egress } from "../network/egress.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { DecisionBasis, ResultAfterAnswer } from "../pipeline/plan.js";
import type { TerminalChanges } from "../undo/terminal-changes.js";
import { CommandTracker } from "./command-tracker.js";
import { ExecGate } from "./exec-gate.js";
import type { ExecOwner, ExecRefusal, HoldContext, SandboxedProcess } from "./exec-owner.js";
import type { FileClock } from "./file-clock.js";
import type { GatedCommand } from "./gated-command.js";
import type { ProcessOrigin, SupervisedPid } from "./lineage.js";

const MAX_NOTICES = 5;

interface GateParts {
  readonly pipeline: Pipeline;
  readonly confiner: Confiner;
  readonly egress: Egress;
  readonly clock: FileClock;
  readonly terminal: { readonly id: string; readonly name: string };
  readonly profile: ExecutionProfile;
  readonly changes: TerminalChanges | undefined;
  /** Makes the result of a call that comes back for a held program. */
  readonly resultAfterAnswer: ResultAfterAnswer;
  /** Whether the terminal stays open with no client, so that a human is still worth asking. */
  outlivesClients(): boolean;
}

/** A terminal's side of the exec gate: which of its commands a program belongs to, and what its results report. */
export class TerminalGate extends EventEmitter<{ hold: [] }> implements ExecOwner {
  readonly terminal: GateParts["terminal"];
  readonly throttle: ExecThrottle;
  readonly #gate: ExecGate;
  readonly #commands: CommandTracker;
  /** Set from the start of an elevated command until the terminal's own shell gets its next command. */
  #elevated: { readonly profile: ExecutionProfile; root?: number } | undefined;
  #refusal: ExecRefusal | undefined;
  readonly #notices = new Set<string>();

  constructor(
    /** The last client to run or type something in the terminal. */
    public client: Client,
    private readonly parts: GateParts,
    command: string | undefined,
    basis: DecisionBasis,
  ) {
    super();
    this.setMaxListeners(0);
    this.terminal = parts.terminal;
    this.#commands = new CommandTracker(parts.clock, command, basis);
    this.#gate = new ExecGate(this, parts.pipeline, parts.confiner, parts.egress);
    this.throttle = this.#gate.throttle;
  }

  get isStartingUp(): boolean {
    return this.activeCommand === this.#commands.startUp;
  }

  /** The first process of the last elevated command. */
  get elevatedRoot(): number | undefined {
    return this.#elevated?.root;
  }

  /** Undefined while an elevated command runs with no mounts. */
  get sandboxes(): LiveMounts[] | undefined {
    const { confinement } = this.#elevated?.profile ?? this.parts.profile;
    return confinement?.sandbox.kind === "bubblewrap" ? this.#gate.git.sandboxes : undefined;
  }

  /** A shell is given a new command. With `isNested`, that is the foreground shell and not the terminal's own. */
  beginCommand(client: Client, text: string, basis: DecisionBasis, root: number, isNested = false): void {
    this.client = client;
    if (!isNested) this.#elevated = undefined;
    this.#gate.git.beforeCommand(client, root, this.parts.profile);
    this.throttle.beginCommand();
    this.#commands.begin(text, basis, this.elevatedRoot ?? root, isNested);
  }

  /** Text is typed to a program of the latest command. */
  extendCommand(client: Client, basis: DecisionBasis, root: number): void {
    this.client = client;
    this.#gate.git.repair();
    this.#commands.extend(basis, this.elevatedRoot ?? root);
  }

  /** For the terminal's own supervisor or, given a `profile`, for that of an elevated command. */
  handlerFor(profile?: ExecutionProfile): ExecHandler {
    this.#elevated = profile && { profile };
    return this.#gate.handlerFor(profile ?? this.parts.profile);
  }

  /** The request to report to the agent. `isCurrent`: the latest command waits for it. */
  pendingHold(): { approval: ApprovalRequest; isCurrent: boolean } | undefined {
    const pending = this.#gate.holds.pending();
    const [approval, command] = pending.find(([, asker]) => asker === this.activeCommand) ?? pending[0] ?? [];
    return approval && { approval, isCurrent: command === this.activeCommand };
  }

  takeRefusal(): (ExecRefusal & { readonly isCurrent: boolean }) | undefined {
    // A result is being made, and must not reach the agent before the clean-up after git.
    this.#gate.git.cleanUpFinished();
    this.#gate.access.log.flush();
    const refusal = this.#refusal;
    this.#refusal = undefined;
    return refusal && { ...refusal, isCurrent: refusal.command === this.activeCommand };
  }

  takeNotices(): string[] {
    const notices = [...this.#notices];
    this.#notices.clear();
    return notices;
  }

  /** The shell's `exported` variables for an elevated command, which gets other brokers or none. */
  withoutBrokers(exported: ProgramSpec["env"], start: ProgramSpec["env"]): ProgramSpec["env"] {
    return this.#gate.sandboxOf(this.parts.profile)?.withoutBrokers(exported, start) ?? exported;
  }

  latestCommand(): { confinement?: Confinement; programsRun: GatedCommand["programsRun"]; mayLeave: boolean } {
    const { confinement } = this.#elevated?.profile ?? this.parts.profile;
    return { confinement, programsRun: this.activeCommand.programsRun, mayLeave: this.client.policy.level !== "high" };
  }

  get thawed(): Promise<void> | undefined {
    return this.parts.pipeline.thawed;
  }

  get activeCommand(): GatedCommand {
    return this.#commands.latest;
  }

  originOf(exec: SupervisedPid, profile: ExecutionProfile): ProcessOrigin {
    if (profile === this.#elevated?.profile) this.#elevated.root = exec.root;
    return this.#commands.originOf(exec, profile !== this.parts.profile);
  }

  isExempt({ id }: Match, { command, process }: ProcessOrigin): boolean {
    return id === "judge.not-allowed" && (process.isAllowedTree || command === this.#commands.startUp);
  }

  prepareHold({ exec, origin, profile }: SandboxedProcess, rules: readonly Match[]): HoldContext {
    const { client, parts } = this;
    this.#commands.separateJobs(exec.root);
    origin.command = origin.process.command ?? origin.command;
    return {
      placement: parts.confiner.inPlacePlacement(client, profile, rules),
      parents: this.#commands.lineage.parentsOf(exec).map(shellTextOf),
      resultAfterAnswer: client.isDisconnected && !parts.outlivesClients() ? undefined : parts.resultAfterAnswer,
      mayShare: true,
    };
  }

  catchUp(): Promise<void> | undefined {
    return this.parts.changes?.catchUp(this.client);
  }

  onHold(): void {
    this.emit("hold");
  }

  /** The latest command's first refusal is kept, since later ones are often only its consequences. */
  onRefusal(refusal: ExecRefusal): void {
    if (this.#refusal?.command !== this.activeCommand) this.#refusal = refusal;
  }

  onNotice(sentence: string): void {
    if (this.#notices.size < MAX_NOTICES) this.#notices.add(sentence);
  }
}
