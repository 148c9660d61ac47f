import { quote } from "shell-quote";
import type { Foreground } from "../channel.js";
import type { ShellIntegration } from "../open/launch.js";
import type { Output } from "../output/output.js";
import { CommandDelivery, TRIGGER } from "./command-delivery.js";
import { dialectOf, type HookDialect } from "./dialects.js";
import { InterruptRetry } from "./interrupt-retry.js";
import { PromptPreamble } from "./prompt-preamble.js";
import type { RejoinPoint } from "./rejoin.js";
import { ShellIdentity } from "./shell-identity.js";
import type { DrivenCommand, Phase, ShellHost } from "./shell-state.js";

const MAX_KEPT_CHARS = 2000;
const MAX_CLEARINGS = 3;
const INTERRUPTED = 130;
const SECOND_PROMPT_MS = 300;
const FAR_ECHO_MS = 5000;
const CHALLENGE = /^\d{0,9}$/;

/** Undoes what the hooks and the terminal driver did to a report of unread input. */
const unreadIn = (bytes: Buffer): Buffer =>
  Buffer.from(bytes.toString("latin1").replaceAll("\r\n", "\n").replaceAll("\x1f", "\x1b"), "latin1");

/** Follows a shell by its marks, and runs commands in it. */
export class DrivenShell {
  phase: Phase = "running";
  dialect: HookDialect = "sh";
  /** Absent until its start-up files are done. */
  directory: string | undefined;
  /** What runs or is about to. */
  command: DrivenCommand | undefined;
  last: DrivenCommand | undefined;
  /** Something was typed since the last fresh prompt. */
  dirty = false;
  /** The prompt is for the rest of a statement. */
  isContinued = false;
  readonly preamble: PromptPreamble;
  readonly identity: ShellIdentity;
  /** Somebody is attached with tmux itself, and may type unseen. */
  hasTmuxClient = false;
  private isTouched = false;
  private readonly courier: CommandDelivery;
  private submittedAt = 0;
  private endedAt = 0;
  /** When a command last started or ended. */
  private changedMs = 0;
  private clearings = 0;
  private interrupted: InterruptRetry | undefined;
  private turn = 0;
  private promptEnd = 0;
  /** Where the prompt ends as it was first drawn, and as a theme last drew it again. */
  private promptEnds: number[] = [];
  private mute = false;
  private adopted: DrivenCommand | undefined;

  constructor(
    public integration: ShellIntegration,
    private readonly output: Output,
    private readonly host: ShellHost,
  ) {
    this.courier = new CommandDelivery(integration, output);
    this.preamble = new PromptPreamble(output);
    this.identity = new ShellIdentity(integration, output, host.image);
  }

  get idle(): boolean {
    return (this.phase === "prompt" || this.phase === "ending") && this.command?.text === undefined;
  }

  get isMidLine(): boolean {
    return this.dirty && (this.phase === "prompt" || this.phase === "clearing");
  }

  /** The line at the prompt may hold text that ptygate did not type. */
  get mayHaveUnseenText(): boolean {
    return this.isTouched && !this.dirty;
  }

  /** The last line of the present prompt, in each form that is known. */
  get prompts(): string[] {
    const { transcript, stdout, commandStart } = this.output;
    const lineUpTo = (to: number): string =>
      stdout.plain({ from: Math.max(commandStart, transcript.lineStart(to)), to, verbatim: true });
    // A prompt on the right follows what was typed.
    return this.promptEnds
      .filter((end) => end >= transcript.start)
      .map(lineUpTo)
      .filter((line, at) => at === 0 || !/\S {4,}\S/.test(line));
  }

  /** How long it has been running its command, or drawing its prompt. */
  get ageMs(): number {
    return performance.now() - this.changedMs;
  }

  run(command: DrivenCommand): void {
    this.command = command;
    if (this.phase !== "prompt") return;
    if (this.dirty || this.isTouched) this.clearLine();
    else this.trigger();
  }

  private trigger(): void {
    this.courier.put(this.command?.placeholder ?? this.command?.text ?? "", this.dialect);
    this.keep(this.command);
    this.output.transcript.hide(this.output.transcript.end);
    this.phase = "triggered";
    // Users bind Ctrl+J to other things in a line editor. Without one, only it ends a line whatever `stty` says.
    this.host.write(TRIGGER + (this.dialect === "sh" ? "\n" : "\r"));
  }

  /** Ctrl+C is the one key that ends a half-typed line, a continuation, a search and a menu, in every keymap. */
  clearLine(): void {
    this.output.transcript.hide(this.output.transcript.end);
    this.phase = "clearing";
    this.host.write("\x03");
  }

  /** Types at the prompt. Only the last character of `text` may submit or abandon the line. */
  type(text: string): void {
    // A theme may have drawn its prompt again, without marks.
    this.output.transcript.hide(Math.max(this.promptEnd, this.output.lastLineStart));
    this.changedMs = performance.now();
    this.dirty = true;
    this.submittedAt = this.output.transcript.end;
    if (text.endsWith("\x03")) this.phase = "clearing";
    else if (/[\r\n\x0f]$/.test(text)) {
      this.phase = "submitted";
      this.command ??= {};
      this.keep(undefined);
      if (this.mute) {
        // Whether a shell without a prompt echoes depends on timing.
        this.output.transcript.reveal();
        this.output.expectEcho({ text, modes: undefined, awaited: false });
      }
    }
    this.host.write(text);
  }

  /** Types a tmux client's keys again, as if they came from there. False if the shell is not ready for them. */
  retype(keys: string): boolean {
    // sh has no line editor, which would draw them after the prompt.
    if (this.phase !== "prompt" && (this.phase !== "ending" || this.dialect === "sh")) return false;
    this.isTouched = true;
    this.host.write(keys);
    return true;
  }

  /** Withdraws a command that has not been sent yet. */
  withdraw(): void {
    const notSent = this.phase === "ending" || this.phase === "clearing";
    if (notSent && this.command?.text !== undefined) this.finish(INTERRUPTED);
  }

  /** Types Ctrl+C to what runs. `toShell`: the shell itself is in the foreground, and may miss it. */
  interrupt(toShell: boolean): void {
    this.interrupted = new InterruptRetry(toShell, this.identity);
    this.host.write("\x03");
  }

  text(bytes: Buffer): void {
    if (this.courier.isDrawing) return;
    if (this.phase === "triggered") {
      this.courier.bufferEcho(bytes);
      return;
    }
    this.isTouched ||= this.hasTmuxClient && this.phase === "prompt";
    this.output.append(bytes);
    // sh does not say when a typed command starts. Its echo is the kernel's, and ends with the line.
    if (this.phase === "submitted" && this.dialect === "sh") this.revealAfterEcho();
  }

  mark(kind: string, payload: string, bytes?: Buffer): void {
    const { transcript } = this.output;
    const { phase } = this;
    const { key } = this.integration;
    const wasTypedTo = phase === "prompt" && (this.dirty || this.isTouched);
    if ("HDBRTV".includes(kind) && !payload.startsWith(key)) return;
    // A command can print a prompt, marks and all. So those count only where a prompt is due.
    if (kind === "H") this.hooked(payload.slice(key.length));
    else if (kind === "D") this.ended(payload.slice(key.length));
    else if (kind === "V" || kind === "W") this.courier.isDrawing = kind === "V";
    else if (kind === "R") this.sendCommand(payload.slice(key.length));
    else if (kind === "C" && this.courier.awaitsRequest) return;
    else if (kind === "T" && phase === "ending" && bytes) this.host.inputUnread(unreadIn(bytes.subarray(key.length)));
    else if (kind === "U" && phase === "ending") this.host.inputDiscarded();
    else if (kind === "B" && phase === "running" && this.command?.text !== undefined) this.started();
    else if (kind === "S" && phase === "ending") transcript.hide(this.preamble.promptStarts());
    else if (kind === "S" && phase !== "running") transcript.hide(transcript.end);
    else if (kind === "C" && (phase === "triggered" || phase === "submitted" || wasTypedTo)) this.started();
    else if (kind === "M" && phase === "submitted") this.atPrompt();
    else if (kind === "M" && phase === "prompt") this.isContinued = true;
    else if ((kind === "P" || kind === "Q") && phase === "ending") {
      this.mute = kind === "Q";
      this.atPrompt();
    } else if (kind === "P" && phase === "prompt" && !this.dirty) {
      transcript.reveal();
      this.promptEnds = [this.promptEnd, transcript.end];
    } else if (kind === "P" && phase === "running") this.identity.mayHaveLostHooks = true;
  }

  /** Until the text is on its way the command counts as not started, so that nothing typed can get into it. */
  private sendCommand(challenge: string): void {
    const wasDue = this.courier.awaitsRequest;
    if (!CHALLENGE.test(challenge) || (!wasDue && this.host.isBackedUp())) return;
    this.host.write(this.courier.takeText(this.dialect, challenge));
    if (wasDue) this.started();
  }

  private keep(command: DrivenCommand | undefined): void {
    const { dialect, turn, identity } = this;
    // It may not have been known when the hooks were loaded.
    identity.image ??= this.host.image();
    const text = command?.text?.slice(0, MAX_KEPT_CHARS);
    this.host.saveNote({ dialect, turn, image: identity.image, command: text, exitCode: command?.exitCode });
  }

  /** Takes up a shell where an earlier daemon or connection left it. */
  rejoin({ note, place, report, from, directory }: RejoinPoint): void {
    const command: DrivenCommand = { text: note.command, from, exitCode: note.exitCode };
    Object.assign(this, { dialect: note.dialect, turn: note.turn, directory });
    this.identity.image = note.image;
    this.output.commandStart = from;
    if (place === "running") {
      this.command = note.exitCode === undefined ? command : { from };
      if (report) this.mark("D", report);
      return;
    }
    this.last = note.exitCode === undefined ? undefined : command;
    this.phase = "ending";
    if (place === "ending") return;
    this.output.transcript.hide(this.output.lastLineStart);
    this.atPrompt();
    this.isTouched = true;
    // The replayed line may hold typed text.
    if (!this.output.seemsToWait) this.promptEnds = [];
  }

  private hooked(shell: string): void {
    this.dialect = dialectOf(shell) ?? "sh";
    this.identity.image = this.host.image();
    this.turn = 0;
    this.preamble.forget();
  }

  private started(): void {
    const { transcript } = this.output;
    if (this.phase === "triggered") this.courier.showAs(this.command?.text ?? "");
    this.command ??= {};
    this.phase = "running";
    this.changedMs = performance.now();
    this.command.from = this.output.commandStart = transcript.end;
    transcript.reveal();
    if (this.command.text === undefined) return;
    // Not for stderr, whose pipe can be read ahead of this mark.
    transcript.unread = transcript.lastInput = transcript.end;
  }

  private revealAfterEcho(): void {
    const { transcript } = this.output;
    const end = transcript.lineEnd(this.submittedAt);
    if (this.mute || end === undefined || this.output.commandStart === end) return;
    this.changedMs = performance.now();
    transcript.reveal(end);
    this.output.commandStart = end;
  }

  private ended(report: string): void {
    const [, turn, status, directory = ""] = /^(\d+);(\d+);(.*)$/s.exec(report) ?? [];
    // Only the latest report is awaited, so an answer to an earlier one would land at the prompt.
    if (!(Number(turn) > this.turn)) return;
    if (this.turn === 0) this.courier.hooksFile?.empty();
    this.turn = Number(turn);
    const { phase } = this;
    if (phase === "triggered") this.started();
    // A line with a syntax error never starts, yet has a message.
    if (phase === "submitted") this.revealAfterEcho();
    this.output.transcript.reveal();
    this.output.programEnded();
    this.directory = directory.replaceAll("\r\n", "\n");
    this.phase = "ending";
    this.dirty = this.isTouched = this.identity.mayHaveLostHooks = this.courier.isDrawing = false;
    this.clearings = 0;
    this.interrupted = undefined;
    this.endedAt = this.output.commandStart = this.output.transcript.end;
    this.changedMs = performance.now();
    this.preamble.commandEnded();
    this.host.commandEnded();
    const hadStarted = this.command?.text === undefined ? phase !== "clearing" : this.command.from !== undefined;
    // Typing the trigger by hand must not run the command again.
    if (hadStarted && this.command?.text !== undefined) this.courier.clear(this.dialect);
    // The answer sets the shell to work on its prompt, which would hold up the result.
    setImmediate(() => this.answer(Number(turn)));
    if (hadStarted) this.finish(Number(status));
    else if (this.command?.text === undefined) this.command = undefined;
  }

  private answer(turn: number): void {
    if (turn !== this.turn) return;
    this.keep(this.last);
    const answer = `${this.integration.answer}${turn}~`;
    this.host.write(this.dialect === "sh" ? `\n${answer}\n` : answer);
  }

  private finish(exitCode: number): void {
    const { command } = this;
    if (!command) return;
    this.command = undefined;
    this.last = command;
    command.to = this.output.transcript.end;
    command.exitCode = exitCode;
    command.onEnd?.({ exitCode });
  }

  private atPrompt(): void {
    this.isContinued = this.phase === "submitted";
    this.phase = "prompt";
    this.promptEnd = this.output.transcript.end;
    this.promptEnds = [this.promptEnd];
    if (!this.dirty) this.output.transcript.reveal();
    if (this.command?.text === undefined) return;
    if (this.isTouched) this.clearLine();
    else this.trigger();
  }

  /** Makes up for marks that did not come, by what the foreground is seen to do. */
  observe(foreground: Foreground, waiting: boolean): void {
    const shellReads = waiting && (foreground.root === "reading" || foreground.activity === "unseen");
    const marksStarts = this.dialect !== "sh" && !this.mute;
    // Where the reader cannot be seen it may be a program, which a second Ctrl+C would end.
    if (this.interrupted?.wasMissed(foreground, shellReads && foreground.activity !== "unseen"))
      this.host.write("\x03");
    else if (this.phase === "ending" && shellReads) {
      // A theme replaced the prompt after the last hook.
      this.output.transcript.hide(this.endedAt, this.output.transcript.end);
      this.atPrompt();
    } else if (this.phase === "clearing" && shellReads) this.clearAgain();
    else if (this.phase === "triggered" && waiting && !this.courier.awaitsRequest) this.started();
    else if (this.phase === "submitted" && marksStarts && shellReads) this.atPrompt();
    else if (this.phase === "submitted" && (marksStarts ? waiting : this.hasStartedUnmarked(foreground, waiting))) {
      this.revealAfterEcho();
      this.phase = "running";
    }
  }

  /** On another host, a line has started something if no second prompt follows its echo. */
  private hasStartedUnmarked({ root }: Foreground, waiting: boolean): boolean {
    if (this.integration.local) return waiting || root === "behind";
    const hasEchoed = this.mute || this.output.transcript.lineEnd(this.submittedAt) !== undefined;
    return this.ageMs > (hasEchoed ? SECOND_PROMPT_MS : FAR_ECHO_MS);
  }

  private clearAgain(): void {
    if (++this.clearings < MAX_CLEARINGS) {
      this.clearLine();
      return;
    }
    this.phase = "prompt";
    this.clearings = 0;
    if (this.command) this.command.blocked = true;
    this.finish(INTERRUPTED);
  }

  /** Installs the hooks again in a shell that waits at a prompt without them, as after `exec bash`. */
  adopt(foreground: Foreground): void {
    if (this.phase !== "running" || (!this.integration.local && this.adopted === this.command)) return;
    if (!this.identity.canAdopt(foreground)) return;
    const line = `. ${quote([this.integration.hooksFile])}`;
    if (!this.host.recordHooksLine(line)) return;
    this.identity.adopt();
    this.adopted = this.command;
    this.output.transcript.hide(this.output.promptStart ?? this.output.transcript.end);
    this.courier.hooksFile?.fill();
    this.host.write(` ${line}\r`);
  }

  /** With `isLost` it goes on elsewhere, and so does its command. */
  exited(exitCode: number, isLost = false): void {
    if (this.phase === "triggered") this.started();
    if (!isLost) this.finish(exitCode);
    this.courier.close(isLost);
  }
}
