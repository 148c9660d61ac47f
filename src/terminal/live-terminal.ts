import { rmSync } from "node:fs";
import { advice, NAME } from "../common/advice.js";
import { GateError } from "../common/errors.js";
import type { InputReader, InputRequest, RunRequest } from "../policy/request.js";
import type { Allowed } from "../policy/verdict.js";
import type { Pane } from "./channel.js";
import { currentReader } from "./input/current-reader.js";
import { HumanAccess } from "./input/human-access.js";
import { interruptForeground } from "./input/interrupt-foreground.js";
import { asksForPassword } from "./input/password-prompt.js";
import type { Launch } from "./open/launch.js";
import { OutcomeReporter } from "./outcome-reporter.js";
import { OutputReader } from "./output/output-reader.js";
import { OutputSources, readOf } from "./output/output-sources.js";
import type { ProgramRunner } from "./program-runner.js";
import { Readiness } from "./readiness.js";
import type { DrivenCommand } from "./shell/driven-shell.js";
import { SHELL_STEP_MS } from "./shell/interrupt-retry.js";
import { TerminalParts } from "./terminal-parts.js";
import type {
  ElevatedRun,
  ExitStatus,
  InternalLineCause,
  ReadQuery,
  Terminal,
  TerminalOptions,
  TerminalOutcome,
  WaitOptions,
} from "./terminal-types.js";

const NEW: ReadQuery = { view: "new" };
/** Time for the echo of text that submits nothing, when no program is reading it. */
const ECHO_MS = 100;
/** On these, the terminal driver throws away all unread input. On another host the signals are typed as those keys. */
const FLUSHING_KEYS = /[\x03\x1a\x1c]/;
const FLUSHING_SIGNALS = ["SIGINT", "SIGTSTP", "SIGQUIT"];

const READS_VARIABLES = "# ptygate reads the exported variables";
const VARIABLES_MS = 10_000;
const LAST_READ_BYTES = 512;

export class LiveTerminal implements Terminal {
  readonly human: HumanAccess;
  private readonly parts: TerminalParts;
  private readonly reporter: OutcomeReporter;
  private readonly readiness: Readiness;
  private readonly sources: OutputSources;
  private closed: Promise<ExitStatus> | undefined;

  constructor(
    private readonly runner: ProgramRunner,
    private readonly launch: Launch,
    private readonly options: TerminalOptions,
    /** For the first result of a call. */
    notice?: string,
  ) {
    this.parts = new TerminalParts((size, listener) => runner.connect(size, listener), launch, options);
    this.sources = new OutputSources(this.parts.output, options);
    const reader = new OutputReader(this.parts.output, this.sources);
    this.reporter = new OutcomeReporter(this.parts, this.sources, reader, options.redactor);
    this.readiness = new Readiness(this.parts, options);
    this.human = new HumanAccess(this.parts, reader, options.redactor);
    this.parts.notice = notice;
  }

  get pid(): number {
    return this.parts.channel.pid;
  }

  get pane(): Pane | undefined {
    return this.parts.channel.pane;
  }

  get exitStatus(): ExitStatus | undefined {
    return this.parts.exitStatus;
  }

  get isRejoined(): boolean {
    return this.parts.isRejoined;
  }

  get rejoined(): Promise<void> {
    return this.parts.rejoined;
  }

  get inputId(): string | undefined {
    return this.parts.hasLostInput ? undefined : this.parts.inputQueue.id;
  }

  get lastInputId(): string | undefined {
    return this.parts.idle ? undefined : this.parts.inputQueue.lastInputId;
  }

  get isHumanTyping(): boolean {
    return this.parts.isHumanTyping;
  }

  get isConnecting(): boolean {
    return !this.parts.exitStatus && this.parts.channel.isConnecting === true;
  }

  get lastRead(): string {
    const { stdout, transcript } = this.parts.output;
    const to = Math.max(transcript.start, transcript.unread);
    return stdout.plain({ from: Math.max(transcript.start, to - LAST_READ_BYTES), to });
  }

  get cols(): number {
    return this.parts.size.cols;
  }

  get rows(): number {
    return this.parts.size.rows;
  }

  get startingVariables(): Terminal["startingVariables"] {
    return { ...this.launch.program.env, ...this.options.supervision?.confinement?.env };
  }

  get isShell(): boolean {
    return this.parts.shell !== undefined;
  }

  /** The kernel's word comes first, since a command can set `PWD` to anything. */
  get cwd(): string {
    const { channel, shell } = this.parts;
    return channel.directory(this.parts.idle ? "root" : "foreground") ?? shell?.directory ?? this.launch.program.cwd;
  }

  get shellDirectory(): string | undefined {
    return this.parts.shell?.directory;
  }

  get state(): Terminal["state"] {
    return this.parts.exitStatus ? "exited" : this.parts.idle ? "ready" : "running";
  }

  get command(): string | undefined {
    return this.parts.exitStatus ? undefined : (this.launch.command ?? this.parts.shell?.command?.text);
  }

  get lastCommand(): string | undefined {
    const { shell, typedCommand } = this.parts;
    return this.launch.command ?? (shell?.command ?? shell?.last)?.text ?? typedCommand;
  }

  get streams(): Terminal["streams"] {
    return this.sources.extents;
  }

  get promptCount(): number {
    return this.parts.promptCount;
  }

  get applicationCursor(): boolean {
    return this.parts.output.screen.applicationCursor;
  }

  get ended(): Promise<ExitStatus> {
    return this.parts.ended;
  }

  reader(): InputReader {
    return currentReader(this.parts, this.launch.isRemote === true);
  }

  async readsPassword(): Promise<boolean> {
    const modes = this.parts.idle ? undefined : await this.parts.channel.lineModes();
    if (this.parts.idle) return false;
    return modes ? modes.canonical && !modes.echo : asksForPassword(this.parts.output.lastLine);
  }

  assertReady(): void {
    this.readiness.assertReady(this.command);
  }

  assertNoHumanTyping(): void {
    this.readiness.assertNoHumanTyping();
  }

  assertInterruptible(): void {
    const { idle, humanLine, isShellBusyUnmarked } = this.parts;
    if (idle && humanLine.isInProgress && !isShellBusyUnmarked) this.assertNoHumanTyping();
  }

  awaitHuman(wait: WaitOptions, isInput: boolean): Promise<void> {
    return this.readiness.awaitHuman(wait, isInput, () => this.cwd);
  }

  async started(wait: WaitOptions): Promise<TerminalOutcome & { usurper?: string }> {
    const { parts } = this;
    const hasStarted = (): boolean =>
      parts.shell ? parts.shell.phase === "prompt" || parts.isRejoined : !this.isConnecting;
    await parts.channel.flushed?.();
    await parts.waiters.until(wait, {
      over: () => parts.exitStatus !== undefined || hasStarted(),
      definite: () => parts.poller.waiting,
    });
    const { notice } = parts;
    const outcome = await this.reporter.settle({ view: "since_input" }, { ...wait, waitMs: 0 });
    parts.notice = notice;
    if (outcome.status !== "waiting_input" || parts.shell?.directory !== undefined) return outcome;
    return { ...outcome, usurper: parts.shell?.identity.replacementShellIn(parts.channel.foreground()) };
  }

  async exportedVariables(cause: InternalLineCause): Promise<Terminal["startingVariables"]> {
    this.assertReady();
    const { placeholder, variables } = this.runner.askForVariables({ ...cause, shown_as: READS_VARIABLES });
    const command: DrivenCommand = { text: READS_VARIABLES, placeholder };
    this.parts.shell?.run(command);
    await this.parts.waitUntil(VARIABLES_MS, () => command.exitCode !== undefined && this.parts.idle);
    return variables();
  }

  async run(
    { request }: Allowed<RunRequest>,
    wait: WaitOptions,
    onEnd?: (ending: ExitStatus) => void,
    elsewhere?: ElevatedRun,
  ): Promise<TerminalOutcome> {
    this.assertReady();
    if (request.command.includes("\0")) {
      throw new GateError("invalid", {
        what: "The command was not run.",
        why: "It has a NUL character, which no shell can hold.",
        next: "Write it as printf '\\0'.",
      });
    }
    const { shell, inputQueue: typist, output } = this.parts;
    const placeholder = elsewhere && this.runner.runElevated(request.command, this.cwd, elsewhere);
    const ended = (ending: ExitStatus): void => {
      this.runner.cancelPlaceholder();
      onEnd?.(ending);
    };
    const command: DrivenCommand = { text: request.command, placeholder, onEnd: ended };
    this.noteInput();
    output.transcript.unread = output.transcript.end;
    output.stderr.transcript.unread = output.stderr.transcript.end;
    typist.lastCommandGotInput = false;
    shell?.run(command);
    const outcome = await this.reporter.settle(
      NEW,
      wait,
      () => command.exitCode !== undefined && !this.reporter.awaitsUnreadReport,
      command,
    );
    if (!command.blocked) return outcome;
    throw new GateError("unavailable", {
      what: "The command was not run.",
      why: "The shell holds a half-typed line, and ignores Ctrl+C.",
      next: advice`Finish that line with ${NAME.send}, or close this terminal.`,
    });
  }

  async type(
    { request: { typed, submitted, reader } }: Allowed<InputRequest>,
    wait: WaitOptions,
  ): Promise<TerminalOutcome> {
    this.readiness.assertAlive();
    if (typed === "\x03") return this.interrupt(wait);
    const { inputQueue: typist, channel, humanKeys } = this.parts;
    const forShell = reader.kind === "shell";
    typist.check(typed, forShell);
    if (humanKeys.mayBeUnread && FLUSHING_KEYS.test(typed)) await humanKeys.rescue();
    if (forShell !== this.parts.idle) {
      throw new GateError("stale", {
        what: "Nothing was typed.",
        why: forShell ? "The shell has left its prompt." : "The program that the text was meant for has ended.",
        next: advice`See what happened with ${NAME.read}, then send what fits.`,
      });
    }
    if (typed.startsWith("\x03")) typist.drop();
    const unheard = !forShell && !/[\x00-\x1f]/.test(typed) && !typist.isAwaitedBy(channel.foreground());
    this.noteInput();
    this.parts.humanLine.reset();
    if (forShell && submitted) this.parts.typedCommand = submitted;
    typist.type(typed, forShell);
    // Even a call that does not wait sees its text on its way, so that the next call can follow it.
    await this.parts.waitUntil(SHELL_STEP_MS, () => !typist.aboutToType);
    const brief = unheard && !wait.waitFor && wait.quietMs === undefined;
    return this.reporter.settle(NEW, brief ? { ...wait, waitMs: Math.min(wait.waitMs, ECHO_MS) } : wait);
  }

  async read(query: ReadQuery, wait: WaitOptions): Promise<TerminalOutcome> {
    this.sources.assertReadable(readOf(query, wait.literal));
    const last = this.parts.shell?.last;
    // With no command's end to tell of, patterns and quiet are about what background jobs print.
    const background = this.reporter.done && (!last || last.reported) && (wait.waitFor || wait.quietMs !== undefined);
    return this.reporter.settle(query, wait, background ? () => false : undefined);
  }

  resize(cols: number, rows: number): void {
    const { output, channel, size, poller: watch } = this.parts;
    output.screen.resize(cols, rows);
    Object.assign(size, { cols, rows });
    channel.resize(cols, rows);
    watch.noteWrite();
  }

  async interrupt(wait: WaitOptions): Promise<TerminalOutcome> {
    this.noteInput();
    await interruptForeground(this.parts);
    return this.reporter.settle(NEW, wait);
  }

  async signal(name: NodeJS.Signals, wait: WaitOptions): Promise<TerminalOutcome> {
    const { idle, humanKeys } = this.parts;
    if (name === "SIGINT" && idle) return this.interrupt(wait);
    const isTypedAsKey = this.launch.isRemote && FLUSHING_SIGNALS.includes(name);
    if (isTypedAsKey && humanKeys.mayBeUnread) await humanKeys.rescue();
    if (name === "SIGINT") this.parts.inputQueue.drop();
    this.parts.poller.noteWrite();
    await this.parts.channel.signal(name);
    return this.reporter.settle(NEW, wait);
  }

  async sendBreak(wait: WaitOptions): Promise<TerminalOutcome> {
    this.readiness.assertAlive();
    const { sendBreak } = this.parts.channel;
    if (!sendBreak)
      throw new GateError("invalid", {
        what: "No break was sent.",
        why: "Only a serial line has one.",
        next: advice`Send ${NAME.ctrlC}.`,
      });
    this.noteInput();
    await sendBreak();
    this.parts.poller.noteWrite();
    return this.reporter.settle(NEW, wait);
  }

  close(): Promise<ExitStatus> {
    this.readiness.isClosing = true;
    this.closed ??= this.parts.channel.close().then(async () => {
      const goesOnHere = this.parts.exitStatus?.isLost && !this.launch.isRemote;
      if (!goesOnHere) rmSync(this.launch.folder, { recursive: true, force: true });
      return this.ended;
    });
    return this.closed;
  }

  private noteInput(): void {
    this.parts.output.markInput();
    this.parts.inputQueue.notice = undefined;
    this.human.noteInput();
  }
}
