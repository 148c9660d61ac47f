import { foregroundCommandOf } from "../shell/sole-command.js";
import { type ErrorPipe, openErrorPipe } from "./backends/error-pipe.js";
import type { Channel, ChannelListener, Circumstances, Foreground, Remains, Size } from "./channel.js";
import { DrivenShell } from "./driven-shell.js";
import { HumanKeys } from "./human-keys.js";
import { HumanLine } from "./human-line.js";
import { InputWatch } from "./input-watch.js";
import type { Integration, Launch } from "./launch.js";
import { MarkParser } from "./marks.js";
import { Output } from "./output.js";
import { replay, standingOf, typistIn } from "./rejoining.js";
import type { Ending, TerminalOptions } from "./terminal.js";
import { Typist } from "./typist.js";
import { Waits } from "./waits.js";

/** A program that asks and never reads the answers gets no more of them. */
const MAX_UNSENT_ANSWER_BYTES = 4096;

export type Connect = (size: Size, listener: ChannelListener) => Channel;

/** The parts of a live terminal, and the flow of events between them. */
export class Wiring {
  readonly size: Size;
  readonly output: Output;
  readonly channel: Channel;
  readonly shell: DrivenShell | undefined;
  readonly watch: InputWatch;
  readonly waits: Waits;
  readonly typist: Typist;
  readonly humanKeys: HumanKeys;
  readonly humanLine: HumanLine = new HumanLine(this);
  readonly ended: Promise<Ending>;
  /** Never settles for a new terminal. */
  readonly rejoined: Promise<void>;
  ending: Ending | undefined;
  promptCount = 0;
  /** What the next result should say. */
  notice: string | undefined;
  isRejoined = false;
  /** The last line that was typed at the shell's prompt. */
  typedCommand: string | undefined;
  /** It ended with typed text that may or may not have arrived. */
  hasLostInput = false;
  private errorPipe: ErrorPipe | undefined;

  constructor(
    connect: Connect,
    private readonly launch: Launch,
    options: TerminalOptions,
  ) {
    this.size = { cols: options.cols, rows: options.rows };
    const host = { answer: this.answer.bind(this), setPaused: (paused: boolean) => this.channel.setPaused(paused) };
    this.output = new Output(this.size, options.redactor, host, options.onOutput);
    let parser = this.parserFor(launch.nonce);
    const errors = new MarkParser(launch.nonce, { text: (bytes) => this.output.showError(bytes), mark() {} });
    const receive = (by: () => MarkParser) => (bytes: Buffer) => {
      this.watch.noteOutput();
      by().write(bytes);
      this.humanLine.tmuxClient.update();
      this.humanKeys.advance();
      this.typist.advance();
      this.waits.changed(true);
    };
    let announce: (ending: Ending) => void;
    this.ended = new Promise((resolve) => {
      announce = resolve;
    });
    let announceRejoined: () => void;
    this.rejoined = new Promise((resolve) => {
      announceRejoined = resolve;
    });
    const exit = (exitCode: number, circumstances?: Circumstances): void => {
      this.errorPipe?.drain();
      this.errorPipe?.close();
      parser.end();
      errors.end();
      this.ending = { exitCode, ...circumstances };
      this.hasLostInput = this.typist.pending || this.channel.unsentBytes > 0;
      this.typist.drop();
      this.output.screen.forgetProgram();
      this.shell?.exited(exitCode, circumstances?.isLost);
      this.waits.changed();
      announce(this.ending);
    };
    const rejoined = (remains: Remains): void => {
      if (remains.agreement && this.shell) {
        this.shell.integration = { ...remains.agreement, argv: [] };
        parser = this.parserFor(remains.agreement.nonce);
      }
      this.rejoin(remains, options.alreadyRead);
      announceRejoined();
    };
    const visitor = (isPresent: boolean): void => {
      if (this.shell) this.shell.isVisited = isPresent;
      if (isPresent) this.humanKeys.noteTmuxClient();
      this.humanLine.tmuxClient.isAttached = isPresent;
      this.humanLine.tmuxClient.update();
      options.onVisitor?.(isPresent);
    };
    const unread = (text: string): void => this.humanKeys.noteUnread(Buffer.from(text));
    try {
      this.shell = launch.integration && this.drive(launch.integration, options);
      this.errorPipe = launch.errorPipe
        ? openErrorPipe(
            launch.errorPipe,
            receive(() => errors),
          )
        : undefined;
      this.channel = connect(this.size, { data: receive(() => parser), unread, exit, rejoined, visitor });
    } catch (error) {
      this.shell?.exited(1);
      this.errorPipe?.close();
      throw error;
    }
    this.watch = new InputWatch(
      this.channel,
      this.output,
      (foreground) => this.observe(foreground),
      () => this.shell?.isMidLine || this.typist.seemsAwaited,
    );
    this.waits = new Waits(this.watch);
    this.typist = new Typist(this.channel, this.output, this.watch, this.shell, {
      changed: () => this.waits.changed(),
      typed: (text) => {
        this.humanKeys.noteOtherInput(text);
        this.humanLine.reset();
        this.humanLine.tmuxClient.wrote(text);
      },
      isHumanMidLine: () => this.humanLine.isHeld,
    });
    this.humanKeys = new HumanKeys(this);
  }

  get idle(): boolean {
    return (this.shell?.idle ?? false) && !this.typist.pending;
  }

  /** A human is in the middle of a line, or has typed keys that have yet to arrive. */
  get isHumanTyping(): boolean {
    return !this.ending && (this.humanKeys.pending || this.humanLine.isHeld);
  }

  /** sh does not mark the start of a command that a tmux client types, so it still seems to be at its prompt. */
  get isShellBusyUnmarked(): boolean {
    const { shell, output } = this;
    if (shell?.dialect !== "sh" || !shell.holdsUnseenText || shell.isContinued) return false;
    return !shell.prompts.some((prompt) => output.lastLine.startsWith(prompt));
  }

  /** A program, or the shell in the middle of a line, would be the one that waits. */
  get mayWaitForInput(): boolean {
    const { shell, typist, ending } = this;
    return !ending && !typist.pending && (!shell || shell.phase === "running" || (this.idle && shell.dirty));
  }

  /** On another host, the program in front can only be taken to be the one that was started last. */
  get lastStarted(): readonly string[] | undefined {
    const command = this.shell?.command;
    const text = this.launch.command ?? (command && (command.text ?? this.typedCommand));
    return text ? foregroundCommandOf(text) : undefined;
  }

  private parserFor(nonce: string): MarkParser {
    const text = (bytes: Buffer): void => (this.shell ? this.shell.text(bytes) : this.output.show(bytes));
    return new MarkParser(
      nonce,
      { text, mark: (kind, payload, bytes) => this.shell?.mark(kind, payload, bytes) },
      this.launch.isInTmux,
    );
  }

  private rejoin(remains: Remains, alreadyRead: string | undefined): void {
    this.typist.lastToType = typistIn(remains);
    if (this.typist.lastToType) this.humanKeys.noteOtherInput("");
    const from = replay(remains, this.output, alreadyRead);
    this.shell?.rejoin(standingOf(remains, this.shell.integration.nonce, from));
    this.isRejoined = true;
    const lost = remains.isCutShort ? " Its oldest output is no longer kept." : "";
    this.notice = `It went on in tmux and was joined again, so cursors start anew and some output may repeat.${lost}`;
    this.waits.changed(true);
  }

  write(text: string): void {
    this.channel.write(text);
    this.watch.noteWrite();
  }

  async briefly(waitMs: number, over: () => boolean): Promise<void> {
    const goal = { over: () => this.ending !== undefined || over(), definite: () => false };
    await this.waits.until({ waitMs, signal: new AbortController().signal }, goal);
  }

  /** Brings in what was written to stderr before the state that a result is about to report. */
  drainErrors(): void {
    this.errorPipe?.drain();
  }

  private drive(integration: Integration, { onInternalLine }: TerminalOptions): DrivenShell {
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
      keep: (note) => this.channel.pane?.keep("shell", note),
      isBackedUp: () => this.channel.unsentBytes > MAX_UNSENT_ANSWER_BYTES,
      inputUnread: (bytes) => this.humanKeys.noteUnread(bytes),
      inputDiscarded: () => {
        if (!this.humanKeys.recover()) this.typist.inputDiscarded();
      },
      commandEnded: () => {
        this.typist.commandEnded(this.humanKeys.mayBeUnread);
        this.humanKeys.commandEnded();
        this.humanLine.reset();
        this.humanLine.tmuxClient.reset();
        // Lines that still wait for their turn are typed text that is pending.
        if (!this.typist.pending) this.promptCount++;
      },
    });
  }

  /** At the prompt an answer would become part of the next command. */
  private answer(text: string): void {
    const phase = this.shell?.phase ?? "running";
    const asked = phase === "running" || phase === "ending" || (phase === "submitted" && this.shell?.dialect === "sh");
    const isOurs = this.channel.pane?.leavesToUs(text) ?? true;
    if (asked && isOurs && this.channel.unsentBytes < MAX_UNSENT_ANSWER_BYTES) this.write(text);
  }

  private observe(foreground: Foreground): void {
    if (this.ending) return;
    this.shell?.observe(foreground, this.watch.waiting);
    if (this.watch.waiting) this.humanLine.tmuxClient.programWaits();
    if (this.watch.waiting && this.typist.lineIsEmpty && !this.humanLine.isHeld)
      this.shell?.adopt(this.withExec(foreground));
    this.typist.advance(foreground.activity === "unseen" && this.watch.longQuiet);
    this.humanKeys.advance();
    this.waits.changed();
  }

  /** On another host, only the command's text tells that a new shell has taken the old one's place. */
  private withExec(foreground: Foreground): Foreground {
    const [first, ...argv] = (this.launch.isFar && this.lastStarted) || [];
    return first === "exec" ? { ...foreground, root: "reading", programs: [argv] } : foreground;
  }
}
