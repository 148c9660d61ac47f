import { type ErrorPipe, openErrorPipe } from "./backends/error-pipe.js";
import type { Channel, ChannelListener, Foreground, Size } from "./channel.js";
import { DrivenShell } from "./driven-shell.js";
import { InputWatch } from "./input-watch.js";
import type { Integration, Launch } from "./launch.js";
import { MarkParser } from "./marks.js";
import { Output } from "./output.js";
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
  readonly ended: Promise<Ending>;
  ending: Ending | undefined;
  promptCount = 0;
  private errorPipe: ErrorPipe | undefined;

  constructor(connect: Connect, launch: Launch, options: TerminalOptions) {
    this.size = { cols: options.cols, rows: options.rows };
    const host = { answer: this.answer.bind(this), setPaused: (paused: boolean) => this.channel.setPaused(paused) };
    this.output = new Output(this.size, options.redactor, host, options.onOutput);
    const parser = new MarkParser(launch.nonce, {
      text: (bytes) => (this.shell ? this.shell.text(bytes) : this.output.show(bytes)),
      mark: (kind, payload) => this.shell?.mark(kind, payload),
    });
    const errors = new MarkParser(launch.nonce, { text: (bytes) => this.output.showError(bytes), mark() {} });
    const receive = (by: MarkParser) => (bytes: Buffer) => {
      this.watch.noteOutput();
      by.write(bytes);
      this.typist.advance();
      this.waits.changed(true);
    };
    let announce: (ending: Ending) => void;
    this.ended = new Promise((resolve) => {
      announce = resolve;
    });
    const exit = (exitCode: number): void => {
      this.errorPipe?.drain();
      this.errorPipe?.close();
      parser.end();
      errors.end();
      this.ending = { exitCode };
      this.typist.drop();
      this.output.screen.forgetProgram();
      this.shell?.exited(exitCode);
      this.waits.changed();
      announce(this.ending);
    };
    try {
      this.shell = launch.integration && this.drive(launch.integration);
      this.errorPipe = launch.errorPipe ? openErrorPipe(launch.errorPipe, receive(errors)) : undefined;
      this.channel = connect(this.size, { data: receive(parser), exit });
    } catch (error) {
      this.shell?.exited(1);
      this.errorPipe?.close();
      throw error;
    }
    this.watch = new InputWatch(this.channel, this.output, (foreground) => this.observe(foreground));
    this.waits = new Waits(this.watch);
    this.typist = new Typist(this.channel, this.output, this.watch, this.shell, () => this.waits.changed());
  }

  write(text: string): void {
    this.channel.write(text);
    this.watch.noteWrite();
  }

  /** Brings in what was written to stderr before the state that a result is about to report. */
  drainErrors(): void {
    this.errorPipe?.drain();
  }

  private drive(integration: Integration): DrivenShell {
    return new DrivenShell(integration, this.output, {
      write: (text) => this.write(text),
      image: () => this.channel.image(),
      inputDiscarded: () => this.typist.inputDiscarded(),
      commandEnded: () => {
        this.typist.commandEnded();
        // Lines that still wait for their turn are typed text that is pending.
        if (!this.typist.pending) this.promptCount++;
      },
    });
  }

  /** At the prompt an answer would become part of the next command. */
  private answer(text: string): void {
    const phase = this.shell?.phase ?? "running";
    const asked = phase === "running" || phase === "ending" || (phase === "submitted" && this.shell?.dialect === "sh");
    if (asked && this.channel.unsentBytes < MAX_UNSENT_ANSWER_BYTES) this.write(text);
  }

  private observe(foreground: Foreground): void {
    if (this.ending) return;
    this.shell?.observe(foreground, this.watch.waiting);
    if (this.watch.waiting && this.typist.lineIsEmpty) this.shell?.adopt(foreground);
    this.typist.advance(foreground.activity === "unseen" && this.watch.longQuiet);
    this.waits.changed();
  }
}
