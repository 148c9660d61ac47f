import type { TerminalSize } from "../common/terminal-size.js";
import { deferred } from "../common/timers.js";
import { foregroundCommandOf } from "../shell/sole-command.js";
import { type ErrorPipe, openErrorPipe } from "./backends/pty/error-pipe.js";
import type { Channel, ChannelListener, ExitDetails, Foreground, PaneSnapshot } from "./channel.js";
import { HumanKeyQueue } from "./input/human-key-queue.js";
import { HumanLine } from "./input/human-line.js";
import { type InputContext, InputQueue } from "./input/input-queue.js";
import type { Launch, ShellIntegration } from "./open/launch.js";
import { Output } from "./output/output.js";
import { DrivenShell } from "./shell/driven-shell.js";
import { MarkParser } from "./shell/marks.js";
import { lastInputIdIn, rejoinPointOf, replayScrollback } from "./shell/rejoin.js";
import type { ExitStatus, TerminalOptions } from "./terminal-types.js";
import { ForegroundPoller } from "./wait/foreground-poller.js";
import { Waiters } from "./wait/waiters.js";

/** A program that sends queries and never reads the replies gets no more of them. */
const MAX_UNSENT_REPLY_BYTES = 4096;

/** Wires together a terminal's channel, output, input queue, driven shell, foreground poller and waiters. */
export class TerminalParts implements InputContext {
  readonly size: TerminalSize;
  readonly output: Output;
  readonly channel: Channel;
  readonly shell: DrivenShell | undefined;
  readonly poller: ForegroundPoller;
  readonly waiters: Waiters;
  readonly inputQueue: InputQueue;
  readonly humanKeys: HumanKeyQueue;
  readonly humanLine: HumanLine = new HumanLine(this);
  readonly ended = deferred<ExitStatus>();
  /** Never settles for a new terminal. */
  readonly rejoined = deferred();
  exitStatus: ExitStatus | undefined;
  promptCount = 0;
  /** What the next result should say. */
  notice: string | undefined;
  isRejoined = false;
  /** The last line that was typed at the shell's prompt. */
  typedCommand: string | undefined;
  /** The terminal exited with typed text that may or may not have arrived. */
  hasLostInput = false;
  private errorPipe: ErrorPipe | undefined;

  constructor(
    connect: (size: TerminalSize, listener: ChannelListener) => Channel,
    private readonly launch: Launch,
    options: TerminalOptions,
  ) {
    this.size = { cols: options.cols, rows: options.rows };
    const host = {
      answer: this.replyToQuery.bind(this),
      setPaused: (paused: boolean) => this.channel.setPaused(paused),
    };
    this.output = new Output(this.size, options.redactor, host, options.onOutput);
    let parser = this.parserFor(launch.nonce);
    const errors = new MarkParser(launch.nonce, { text: (bytes) => this.output.appendStderr(bytes), mark() {} });
    const data = (bytes: Buffer): void => this.receive(parser, bytes);
    const exit = (exitCode: number, details?: ExitDetails): void => {
      this.errorPipe?.drain();
      this.errorPipe?.close();
      parser.end();
      errors.end();
      this.exitStatus = { exitCode, ...details };
      this.hasLostInput = this.inputQueue.pending || this.channel.unsentBytes > 0;
      this.inputQueue.drop();
      this.output.screen.forgetProgram();
      this.shell?.onExit(exitCode, details?.isLost);
      this.waiters.changed();
      this.ended.resolve(this.exitStatus);
    };
    const rejoined = (snapshot: PaneSnapshot): void => {
      if (snapshot.hookSecrets && this.shell) {
        this.shell.integration = { ...snapshot.hookSecrets, argv: [] };
        parser = this.parserFor(snapshot.hookSecrets.nonce);
      }
      this.rejoin(snapshot, options.alreadyRead);
      this.rejoined.resolve();
    };
    const tmuxClient = (isPresent: boolean): void => {
      if (this.shell) this.shell.hasTmuxClient = isPresent;
      if (isPresent) this.humanKeys.noteTmuxClient();
      this.humanLine.tmuxClient.setAttached(isPresent);
      options.onTmuxClient?.(isPresent);
    };
    const unread = (text: string): void => this.humanKeys.noteUnread(Buffer.from(text));
    try {
      this.shell = launch.integration && this.drive(launch.integration, options);
      if (launch.errorPipe) this.errorPipe = openErrorPipe(launch.errorPipe, (bytes) => this.receive(errors, bytes));
      this.channel = connect(this.size, { data, unread, exit, rejoined, tmuxClient });
    } catch (error) {
      this.shell?.onExit(1);
      this.errorPipe?.close();
      throw error;
    }
    this.poller = new ForegroundPoller(
      this.channel,
      this.output,
      (foreground) => this.onPoll(foreground),
      () => this.shell?.dirty || this.inputQueue.seemsAwaited,
    );
    this.waiters = new Waiters(this.poller);
    this.inputQueue = new InputQueue(this.channel, this.output, this.poller, this.shell, {
      changed: () => this.waiters.changed(),
      typed: (text) => {
        this.humanKeys.noteOtherInput(text);
        this.humanLine.reset();
        this.humanLine.tmuxClient.wrote(text);
      },
      isHumanMidLine: () => this.humanLine.isInProgress,
    });
    this.humanKeys = new HumanKeyQueue(this);
  }

  get idle(): boolean {
    return (this.shell?.idle ?? false) && !this.inputQueue.pending;
  }

  /** A human is in the middle of a line, or has typed keys that have yet to arrive. */
  get isHumanTyping(): boolean {
    return !this.exitStatus && (this.humanKeys.pending || this.humanLine.isInProgress);
  }

  /** sh does not mark the start of a command that a tmux client types, so it still seems to be at its prompt. */
  get isShellBusyUnmarked(): boolean {
    const { shell, output } = this;
    if (shell?.dialect !== "sh" || shell.prompt?.line !== "unseen" || shell.prompt.isContinued) return false;
    return !shell.promptTexts.some((prompt) => output.lastLine.startsWith(prompt));
  }

  /** A program, or the shell in the middle of a line, would be the one that waits. */
  get mayWaitForInput(): boolean {
    const { shell, inputQueue, exitStatus } = this;
    return !exitStatus && !inputQueue.pending && (!shell || shell.phase === "running" || (this.idle && shell.dirty));
  }

  /** On a remote host, the foreground program is assumed to be the one that was started last. */
  get lastStarted(): readonly string[] | undefined {
    const command = this.shell?.command;
    const text = this.launch.command ?? (command && (command.text ?? this.typedCommand));
    return text ? foregroundCommandOf(text) : undefined;
  }

  private receive(parser: MarkParser, bytes: Buffer): void {
    this.poller.noteOutput();
    parser.write(bytes);
    this.humanLine.tmuxClient.update();
    this.humanKeys.advance();
    this.inputQueue.advance();
    this.waiters.changed(true);
  }

  private parserFor(nonce: string): MarkParser {
    const text = (bytes: Buffer): void => (this.shell ? this.shell.onText(bytes) : this.output.append(bytes));
    return new MarkParser(
      nonce,
      { text, mark: (letter, payload, bytes) => this.shell?.onMark(letter, payload, bytes) },
      this.launch.isInTmux,
    );
  }

  private rejoin(snapshot: PaneSnapshot, alreadyRead: string | undefined): void {
    this.inputQueue.lastInputId = lastInputIdIn(snapshot);
    if (this.inputQueue.lastInputId) this.humanKeys.noteOtherInput("");
    const from = replayScrollback(snapshot, this.output, alreadyRead);
    this.shell?.rejoin(rejoinPointOf(snapshot, this.shell.integration.nonce, from));
    this.isRejoined = true;
    const lost = snapshot.isTruncated ? " Its oldest output is no longer kept." : "";
    this.notice = `It kept running in tmux and was rejoined, so cursors are reset and some output may repeat.${lost}`;
    this.waiters.changed(true);
  }

  write(text: string): void {
    this.channel.write(text);
    this.poller.noteWrite(text);
  }

  async waitUntil(waitMs: number, over: () => boolean, signal = new AbortController().signal): Promise<void> {
    const goal = { over: () => this.exitStatus !== undefined || over(), definite: () => false };
    await this.waiters.until({ waitMs, signal }, goal);
  }

  /** Reads what was written to stderr before the state that a result is about to report. */
  drainErrors(): void {
    this.errorPipe?.drain();
  }

  private drive(integration: ShellIntegration, { onInternalLine }: TerminalOptions): DrivenShell {
    return new DrivenShell(integration, this.output, {
      write: (text) => this.write(text),
      recordHooksLine(line) {
        try {
          onInternalLine?.({ purpose: "restore_hooks", line });
          return true;
        } catch {
          return false;
        }
      },
      image: () => this.channel.image(),
      saveNote: (note) => this.channel.pane?.store("shell", note),
      isBackedUp: () => this.channel.unsentBytes > MAX_UNSENT_REPLY_BYTES,
      inputUnread: (bytes) => this.humanKeys.noteUnread(bytes),
      inputDiscarded: () => {
        if (!this.humanKeys.recover()) this.inputQueue.inputDiscarded();
      },
      commandEnded: () => {
        this.inputQueue.commandEnded(this.humanKeys.mayBeUnread);
        this.humanKeys.commandEnded();
        this.humanLine.reset();
        this.humanLine.tmuxClient.reset();
        // Queued lines count as pending text.
        if (!this.inputQueue.pending) this.promptCount++;
      },
    });
  }

  /** Replies to a program's escape-sequence query. At the prompt, the reply would become part of the next command. */
  private replyToQuery(text: string): void {
    const phase = this.shell?.phase ?? "running";
    const asked = phase === "running" || phase === "ending" || (phase === "submitted" && this.shell?.dialect === "sh");
    const isOurs = this.channel.pane?.needsReplyFromUs(text) ?? true;
    if (asked && isOurs && this.channel.unsentBytes < MAX_UNSENT_REPLY_BYTES) this.write(text);
  }

  private onPoll(foreground: Foreground): void {
    if (this.exitStatus) return;
    this.shell?.onPoll(foreground, this.poller.waiting);
    if (this.poller.waiting) this.humanLine.tmuxClient.programWaits();
    if (this.poller.waiting && this.inputQueue.lineIsEmpty && !this.humanLine.isInProgress)
      this.shell?.adopt(this.withExec(foreground));
    this.inputQueue.advance(foreground.activity === "unseen" && this.poller.longQuiet);
    this.humanKeys.advance();
    this.waiters.changed();
  }

  /** On a remote host, only the command's text shows that a new shell has replaced the old one. */
  private withExec(foreground: Foreground): Foreground {
    const [first, ...argv] = (this.launch.isRemote && this.lastStarted) || [];
    return first === "exec" ? { ...foreground, root: "reading", programs: [argv] } : foreground;
  }
}
