import type { InputReader } from "../policy/request.js";
import type { Pane } from "./channel.js";
import { currentReader } from "./input/current-reader.js";
import { asksForPassword } from "./input/password-prompt.js";
import type { Variables } from "./open/environment.js";
import type { Launch } from "./open/launch.js";
import { OutputSources } from "./output/output-sources.js";
import type { TerminalParts } from "./terminal-parts.js";
import type { ExitStatus, TerminalOptions } from "./terminal-types.js";

const LAST_READ_BYTES = 512;

/** The read-only half of `Terminal`: what the gateway can find out without changing anything. */
export abstract class TerminalStatus {
  protected readonly sources: OutputSources;

  constructor(
    protected readonly parts: TerminalParts,
    protected readonly launch: Launch,
    private readonly options: TerminalOptions,
  ) {
    this.sources = new OutputSources(parts.output, options);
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

  /** The shell or multiplexer that unfinished start-up files wait in, if it cannot be driven. */
  replacementShell(): string | undefined {
    const { shell, channel } = this.parts;
    if (this.isConnecting || shell?.directory !== undefined) return undefined;
    return shell?.identity.replacementShellIn(channel.foreground());
  }
}
