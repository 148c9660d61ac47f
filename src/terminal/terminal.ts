import { rmSync } from "node:fs";
import { advice, NAME } from "../common/advice.js";
import { GateError } from "../common/errors.js";
import type { InputRequest, RunRequest } from "../policy/request.js";
import type { Allowed } from "../policy/verdict.js";
import { HumanAccess } from "./input/human-access.js";
import { interruptForeground } from "./input/interrupt-foreground.js";
import type { Variables } from "./open/environment.js";
import type { Launch } from "./open/launch.js";
import { OutcomeReporter } from "./outcome-reporter.js";
import { OutputReader } from "./output/output-reader.js";
import { readOf } from "./output/output-sources.js";
import type { ProgramRunner } from "./program-runner.js";
import { Readiness } from "./readiness.js";
import type { DrivenCommand } from "./shell/driven-shell.js";
import { SHELL_STEP_MS } from "./shell/interrupt-retry.js";
import { TerminalParts } from "./terminal-parts.js";
import { TerminalStatus } from "./terminal-status.js";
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

/** All that the gateway can do with a terminal. It runs and types only what has an `Allowed` verdict. */
export class Terminal extends TerminalStatus {
  readonly human: HumanAccess;
  private readonly reporter: OutcomeReporter;
  private readonly readiness: Readiness;
  private closed: Promise<ExitStatus> | undefined;

  constructor(
    private readonly runner: ProgramRunner,
    launch: Launch,
    options: TerminalOptions,
    /** A hint for the first result. */
    notice?: string,
  ) {
    super(new TerminalParts((size, listener) => runner.connect(size, listener), launch, options), launch, options);
    const reader = new OutputReader(this.parts.output, this.sources);
    this.reporter = new OutcomeReporter(this.parts, this.sources, reader, options.redactor);
    this.readiness = new Readiness(this.parts, options);
    this.human = new HumanAccess(this.parts, reader, options.redactor);
    this.parts.notice = notice;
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
        next: advice`See what happened with ${NAME.read}, then decide what to send.`,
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
    this.parts.poller.noteWrite(isTypedAsKey ? "\x03" : "");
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
      const keepsRunningLocally = this.parts.exitStatus?.isLost && !this.launch.isRemote;
      if (!keepsRunningLocally) rmSync(this.launch.folder, { recursive: true, force: true });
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
