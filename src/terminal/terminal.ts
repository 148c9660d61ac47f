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
import type { Variables } from "./open/environment.js";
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
  TerminalOptions,
  TerminalOutcome,
  WaitOptions,
} from "./terminal-types.js";

const NEW: ReadQuery = { view: "new" };
/** Time for the echo of text that submits nothing, when no program is reading it. */
const ECHO_MS = 100;
/** On these, the terminal driver discards all unread input. On a remote host the signals are typed as those keys. */
const FLUSHING_KEYS = /[\x03\x1a\x1c]/;
const FLUSHING_SIGNALS = ["SIGINT", "SIGTSTP", "SIGQUIT"];

const READS_VARIABLES = "# ptygate reads the exported variables";
const VARIABLES_MS = 10_000;
const LAST_READ_BYTES = 512;
/** Start-up files that take longer, or ask a question, leave the terminal `running`, to be read and answered. */
const START_UP_MS = 15_000;
/** Longer than ssh tries to connect. */
const LOGIN_MS = 25_000;
const START_UP_OUTPUT_BYTES = 600;

/** All that the gateway can do with a terminal. It runs and types only what has an `Allowed` verdict. */
export class Terminal {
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
    /** A hint for the first result. */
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

  /** 0 for a remote host or a device. */
  get pid(): number {
    return this.parts.channel.pid;
  }

  get pane(): Pane | undefined {
    return this.parts.channel.pane;
  }

  get exitStatus(): ExitStatus | undefined {
    return this.parts.exitStatus;
  }

  /** Its tmux pane already existed. */
  get isRejoined(): boolean {
    return this.parts.isRejoined;
  }

  /** Settles once `isRejoined` is true, which may be after a login. */
  get rejoined(): Promise<void> {
    return this.parts.rejoined.promise;
  }

  /** Identifies the input typed through this object. Absent if the connection was lost with some of it in flight. */
  get inputId(): string | undefined {
    return this.parts.hasLostInput ? undefined : this.parts.inputQueue.id;
  }

  /** The `inputId` that last typed to the running program, possibly before the terminal was rejoined. */
  get lastInputId(): string | undefined {
    return this.parts.idle ? undefined : this.parts.inputQueue.lastInputId;
  }

  get isHumanTyping(): boolean {
    return this.parts.isHumanTyping;
  }

  get isConnecting(): boolean {
    return !this.parts.exitStatus && this.parts.channel.isConnecting === true;
  }

  /** The end of the output that has been read. Not redacted. */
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

  /** The environment of its first process. */
  get startingVariables(): Variables {
    return { ...this.launch.program.env, ...this.options.supervision?.confinement?.env };
  }

  /** False if it runs one command instead of a shell, and for a console. */
  get isShell(): boolean {
    return this.parts.shell !== undefined;
  }

  /** Where the next input would act. The directory in /proc comes first, since a command can set `PWD` to anything. */
  get cwd(): string {
    const { channel, shell } = this.parts;
    return channel.directory(this.parts.idle ? "root" : "foreground") ?? shell?.directory ?? this.launch.program.cwd;
  }

  /** The directory that the shell reported at its last prompt, which results show. */
  get shellDirectory(): string | undefined {
    return this.parts.shell?.directory;
  }

  get state(): "ready" | "running" | "exited" {
    return this.parts.exitStatus ? "exited" : this.parts.idle ? "ready" : "running";
  }

  /** What `run` or the opening request started, while it runs. */
  get command(): string | undefined {
    return this.parts.exitStatus ? undefined : (this.launch.command ?? this.parts.shell?.command?.text);
  }

  /** The same, also after its end. */
  get lastCommand(): string | undefined {
    const { shell, typedCommand } = this.parts;
    return this.launch.command ?? (shell?.command ?? shell?.last)?.text ?? typedCommand;
  }

  get streams(): OutputSources["extents"] {
    return this.sources.extents;
  }

  /** Increases at each fresh prompt, which leaves no typed text pending. */
  get promptCount(): number {
    return this.parts.promptCount;
  }

  /** Whether the arrow keys are in application mode. */
  get applicationCursor(): boolean {
    return this.parts.output.screen.applicationCursor;
  }

  /** Settles after the last byte. The terminal stays readable until it is closed. */
  get ended(): Promise<ExitStatus> {
    return this.parts.ended.promise;
  }

  reader(): InputReader {
    return currentReader(this.parts, this.launch.isRemote === true);
  }

  /** Whether input is now a password: echo is off in canonical mode or, where modes are not visible, the prompt says so. */
  async readsPassword(): Promise<boolean> {
    const modes = this.parts.idle ? undefined : await this.parts.channel.lineModes();
    if (this.parts.idle) return false;
    return modes ? modes.canonical && !modes.echo : asksForPassword(this.parts.output.lastLine);
  }

  /** Throws the error that `run` would, so that nobody is asked about a command that cannot start. */
  assertReady(): void {
    this.readiness.assertReady(this.command);
  }

  assertNoHumanTyping(): void {
    this.readiness.assertNoHumanTyping();
  }

  /** Throws if Ctrl+C would stop nothing, and only cancel a human's line. */
  assertInterruptible(): void {
    const { idle, humanLine, isShellBusyUnmarked } = this.parts;
    if (idle && humanLine.isInProgress && !isShellBusyUnmarked) this.assertNoHumanTyping();
  }

  /** Waits briefly for a human to finish a line, and throws `busy` if they do not. `isInput`: the call would type. */
  awaitHuman(wait: WaitOptions, isInput: boolean): Promise<void> {
    return this.readiness.awaitHuman(wait, isInput, () => this.cwd);
  }

  /** Resolves when it is at its first prompt or running its command, has exited, asks a question or takes too long. */
  async started(wait: WaitOptions): Promise<TerminalOutcome> {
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
    return outcome;
  }

  get startUpWait(): WaitOptions {
    const { ssh, stopWaiting = new AbortController().signal } = this.options;
    return { waitMs: ssh ? LOGIN_MS : START_UP_MS, signal: stopWaiting, maxBytes: START_UP_OUTPUT_BYTES };
  }

  /** Closes a terminal that could not start, and throws the reason. */
  startedOrClosed(): Promise<TerminalOutcome> {
    return this.started(this.startUpWait).catch(async (error) => {
      await this.close();
      throw error;
    });
  }

  /** The shell or multiplexer that unfinished start-up files wait in, if it cannot be driven. */
  replacementShell(): string | undefined {
    const { shell, channel } = this.parts;
    if (this.isConnecting || shell?.directory !== undefined) return undefined;
    return shell?.identity.replacementShellIn(channel.foreground());
  }

  /** The variables that a shell under the exec gate exports now. The shell must be ready. */
  async exportedVariables(cause: InternalLineCause): Promise<Variables> {
    this.assertReady();
    const { placeholder, variables } = this.runner.askForVariables({ ...cause, shown_as: READS_VARIABLES });
    const command: DrivenCommand = { text: READS_VARIABLES, placeholder };
    this.parts.shell?.run(command);
    await this.parts.waitUntil(VARIABLES_MS, () => command.exitCode !== undefined && this.parts.idle);
    return variables();
  }

  /** Queues the command synchronously. `onEnd` is called at its end, also after the wait is over. */
  async run(
    { request }: Allowed<RunRequest>,
    wait: WaitOptions,
    onEnd?: (status: ExitStatus) => void,
    elevated?: ElevatedRun,
  ): Promise<TerminalOutcome> {
    this.assertReady();
    if (request.command.includes("\0")) {
      throw new GateError("invalid", {
        what: "The command was not run.",
        why: "It has a NUL character, which no shell accepts.",
        next: "Write it as printf '\\0'.",
      });
    }
    const { shell, inputQueue, output } = this.parts;
    const placeholder = elevated && this.runner.runElevated(request.command, this.cwd, elevated);
    const ended = (status: ExitStatus): void => {
      this.runner.cancelPlaceholder();
      onEnd?.(status);
    };
    const command: DrivenCommand = { text: request.command, placeholder, onEnd: ended };
    this.noteInput();
    output.transcript.unread = output.transcript.end;
    output.stderr.transcript.unread = output.stderr.transcript.end;
    inputQueue.lastCommandGotInput = false;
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
      why: "The shell has a half-typed line, and ignores Ctrl+C.",
      next: advice`Finish that line with ${NAME.send}, or close this terminal.`,
    });
  }

  async type(
    { request: { typed, submitted, reader } }: Allowed<InputRequest>,
    wait: WaitOptions,
  ): Promise<TerminalOutcome> {
    this.readiness.assertAlive();
    if (typed === "\x03") return this.interrupt(wait);
    const { inputQueue, channel, humanKeys } = this.parts;
    const forShell = reader.kind === "shell";
    inputQueue.check(typed, forShell);
    if (humanKeys.mayBeUnread && FLUSHING_KEYS.test(typed)) await humanKeys.rescue();
    if (forShell !== this.parts.idle) {
      throw new GateError("stale", {
        what: "Nothing was typed.",
        why: forShell ? "The shell has left its prompt." : "The program that the text was meant for has ended.",
        next: advice`See what happened with ${NAME.read}, then send what fits.`,
      });
    }
    if (typed.startsWith("\x03")) inputQueue.drop();
    const hasNoReader = !forShell && !/[\x00-\x1f]/.test(typed) && !inputQueue.isAwaitedBy(channel.foreground());
    this.noteInput();
    this.parts.humanLine.reset();
    if (forShell && submitted) this.parts.typedCommand = submitted;
    inputQueue.type(typed, forShell);
    // Even a call that does not wait returns only once its text is sent, so that the next call can follow it.
    await this.parts.waitUntil(SHELL_STEP_MS, () => !inputQueue.aboutToType);
    const brief = hasNoReader && !wait.waitFor && wait.quietMs === undefined;
    return this.reporter.settle(NEW, brief ? { ...wait, waitMs: Math.min(wait.waitMs, ECHO_MS) } : wait);
  }

  async read(query: ReadQuery, wait: WaitOptions): Promise<TerminalOutcome> {
    this.sources.assertReadable(readOf(query, wait.literal));
    const last = this.parts.shell?.last;
    // With no command's end left to report, `waitFor` and `quietMs` apply to what background jobs print.
    const background = this.reporter.done && (!last || last.reported) && (wait.waitFor || wait.quietMs !== undefined);
    return this.reporter.settle(query, wait, background ? () => false : undefined);
  }

  resize(cols: number, rows: number): void {
    const { output, channel, size, poller } = this.parts;
    output.screen.resize(cols, rows);
    Object.assign(size, { cols, rows });
    channel.resize(cols, rows);
    poller.noteWrite();
  }

  /** Types Ctrl+C. Like `signal` and `close` it takes no verdict: stopping must always work. */
  async interrupt(wait: WaitOptions): Promise<TerminalOutcome> {
    this.noteInput();
    await interruptForeground(this.parts);
    return this.reporter.settle(NEW, wait);
  }

  /** Signals the foreground process group. */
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
    const { channel, poller } = this.parts;
    if (!channel.sendBreak)
      throw new GateError("invalid", {
        what: "No break was sent.",
        why: "Only a serial line has one.",
        next: advice`Send ${NAME.ctrlC}.`,
      });
    this.noteInput();
    await channel.sendBreak();
    poller.noteWrite();
    return this.reporter.settle(NEW, wait);
  }

  /** Ends the whole process tree, with SIGKILL after a grace period, and frees everything. May be called twice. */
  close(): Promise<ExitStatus> {
    this.readiness.isClosing = true;
    this.closed ??= this.parts.channel.close().then(async () => {
      const goesOnLocally = this.parts.exitStatus?.isLost && !this.launch.isRemote;
      if (!goesOnLocally) rmSync(this.launch.folder, { recursive: true, force: true });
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
