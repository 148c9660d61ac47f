import { renderMessage } from "../../common/advice.js";
import { GateError } from "../../common/errors.js";
import { joinSentences } from "../../common/text/format.js";
import { printable } from "../../common/text/printable.js";
import type { Match } from "../../policy/verdict.js";
import type { ExecHandler, HeldExec } from "../../sandbox/supervisor/supervisor.js";
import { shellTextOf } from "../../shell/shell-text.js";
import type { Client } from "../client.js";
import type { Confiner } from "../elevation/confiner.js";
import { stagesOf } from "../enforcement.js";
import { ExecGate } from "../exec/exec-gate.js";
import type { ExecOwner, ExecRefusal, GatedProgram, HoldContext, SandboxedProcess } from "../exec/exec-owner.js";
import type { FileClock } from "../exec/file-clock.js";
import type { GatedCommand } from "../exec/gated-command.js";
import type { ProcessOrigin, SupervisedPid } from "../exec/lineage.js";
import { NO_WORKAROUND, refusalText } from "../exec/refusal-text.js";
import type { Egress } from "../network/egress.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import { hintOf } from "../rule-hints.js";
import type { ChangeTrackers } from "../undo/change-trackers.js";
import { AgentChanges } from "./agent-changes.js";
import { AgentCommands, ShellCommand } from "./agent-commands.js";
import type { AgentLaunch } from "./agent-launch.js";
import { OpenEndedCommand } from "./open-ended-command.js";

export interface GateParts {
  readonly pipeline: Pipeline;
  readonly confiner: Confiner;
  readonly egress: Egress;
  readonly trackers: ChangeTrackers;
  readonly clock: FileClock;
}

/** The run that a gate belongs to. */
export interface GatedAgent {
  readonly id: string;
  readonly name: string;
  readonly client: Client;
  readonly command: string;
  readonly launch: AgentLaunch;
  /** Writes to a process's stderr, where the model reads it. */
  tellProcess(pid: number, text: string): void;
  tellHuman(text: string): void;
}

/** The hints that name a tool are left out, since a wrapped agent has none of ptygate's. */
const NO_TOOLS = {};

/** A held program just goes on or ends, and no tool call waits for it. */
const noResult: HoldContext["resultAfterAnswer"] = () =>
  Promise.reject(new GateError("invalid", { what: "That request is a wrapped agent's.", next: undefined }));

/** A wrapped agent's side of the exec gate: which command a program belongs to, and who learns of a refusal. */
export class AgentGate implements ExecOwner {
  readonly client: Client;
  readonly terminal: { readonly id: string; readonly name: string };
  readonly handler: ExecHandler;
  readonly changes: AgentChanges;
  readonly #gate: ExecGate;
  readonly #commands: AgentCommands;
  readonly #started = new WeakSet<GatedCommand>();
  /** A program that retries a connection is told once. */
  readonly #lastRefusals = new WeakMap<GatedCommand, string>();

  constructor(
    private readonly agent: GatedAgent,
    private readonly parts: GateParts,
    basis: GatedCommand["basis"],
  ) {
    const { id, name, client, launch } = agent;
    const { pipeline, confiner, egress, clock, trackers } = parts;
    this.client = client;
    this.terminal = { id, name };
    this.#gate = new ExecGate(this, pipeline, confiner, egress);
    this.#commands = new AgentCommands(agent.command, basis, launch, clock, (text, cwd) => this.#record(text, cwd));
    this.changes = new AgentChanges({
      id,
      client,
      trackers,
      own: this.#commands.own,
      sandboxes: () =>
        launch.profile.confinement.sandbox.kind === "bubblewrap" ? this.#gate.git.sandboxes : undefined,
      onCommandEnd: ({ basis: { call } }, durationMs) => {
        const fields = { call, principal: client.principal, terminal: id, duration_ms: Math.round(durationMs) };
        this.#gate.access.log.flush();
        pipeline.tryAppend({ type: "outcome", status: "done", ...fields });
      },
    });
    const handler = this.#gate.handlerFor(launch.profile);
    const noteRoot = (root: number): void => {
      handler.noteRoot?.(root);
      this.#commands.noteRoot(root);
      this.changes.start(root);
    };
    this.handler = { ...handler, noteRoot };
  }

  get thawed(): Promise<void> | undefined {
    return this.parts.pipeline.thawed;
  }

  get activeCommand(): GatedCommand {
    return this.#commands.own;
  }

  originOf(process: SupervisedPid | HeldExec): ProcessOrigin {
    return this.#commands.originOf(process);
  }

  /** A human chose the client, and its shell does nothing without programs that are judged in turn. */
  isExempt({ id }: Match, origin: ProcessOrigin): boolean {
    return id === "judge.not-allowed" && (!!origin.process.isAllowedTree || this.#commands.isExpected(origin));
  }

  isAgentItself(origin: ProcessOrigin): boolean {
    return origin.command === this.#commands.own && this.#commands.isExpected(origin);
  }

  /** A client's stand-in for `rm` is judged like any other script, so that the question is about the real `rm`. */
  judgedArgv(request: GatedProgram["request"]): readonly string[] | undefined {
    const [shell = "", script, ...args] = request.argv;
    return script && this.agent.launch.isPreamble(request) ? [shell, `${script}-stand-in`, ...args] : undefined;
  }

  prepareHold({ exec, origin, profile }: SandboxedProcess, rules: readonly Match[]): HoldContext {
    if ("argv" in exec) this.#commands.separate(exec as HeldExec, origin);
    if (origin.command instanceof OpenEndedCommand) origin.command.forgetOldDenials();
    // What the client puts around the model's command can fill a screen.
    const { text } = origin.command;
    const unwrapped = (word: string): string => (this.agent.launch.commandIn(word) === text ? text : word);
    return {
      placement: this.parts.confiner.inPlacePlacement(this.client, profile, rules),
      parents: this.#commands.lineage.parentsOf(exec).map((argv) => shellTextOf(argv.map(unwrapped))),
      resultAfterAnswer: noResult,
      mayShare: true,
    };
  }

  beforeStart({ exec, origin: { command }, profile }: GatedProgram): Promise<void> | undefined {
    if (!(command instanceof ShellCommand)) return void this.changes.noteOwnProgram();
    if (this.#started.has(command)) return undefined;
    this.#started.add(command);
    const begin = (): void => {
      this.#gate.git.beforeCommand(this.client, exec.root, profile);
      this.#gate.throttle.beginCommand();
      this.changes.begin(command);
    };
    const saving = this.changes.catchUp();
    return saving ? saving.then(begin) : void begin();
  }

  catchUp(): Promise<void> | undefined {
    return this.changes.catchUp();
  }

  /** The queue announces every request. */
  onHold(): void {}

  onRefusal(refusal: ExecRefusal): void {
    const { pid, program, access, command, match } = refusal;
    if (match?.id === "judge.agent-telemetry") return;
    if (command instanceof OpenEndedCommand) command.noteRefusal();
    const what = refusalText(refusal, `\`${program}\``);
    const rule = match && `Rule ${match.id}: ${match.reason}`;
    const hint = joinSentences(match && renderMessage(hintOf(match), NO_TOOLS), NO_WORKAROUND);
    const lines = [what, rule, `Hint: ${hint}`].flatMap((line) => (line ? printable(line) : []));
    const text = lines.join("\n");
    if (access && this.#lastRefusals.get(command) === text) return;
    this.#lastRefusals.set(command, text);
    // The client's own stderr is the screen that it draws on.
    if (access && command === this.#commands.own) this.agent.tellHuman(lines.slice(0, -1).join(" "));
    else this.agent.tellProcess(pid, `${text}\n`);
  }

  onNotice(sentence: string): void {
    const shell = this.changes.newestCommand?.shell;
    if (shell) this.agent.tellProcess(shell.pid, `ptygate: ${printable(sentence)}\n`);
    else this.agent.tellHuman(sentence);
  }

  #record(command: string, cwd: string): GatedCommand["basis"] {
    const { tool } = this.#commands.own.basis;
    const { profile } = this.agent.launch;
    const managed = { ...this.terminal, spec: {}, currentProfile: profile, currentStages: stagesOf(profile) };
    const ruling = { decision: "allow", request: { kind: "run", tool, command }, rules: [] } as const;
    return { tool, call: this.parts.pipeline.record(this.client, { cwd, managed }, ruling) };
  }
}
