import { quote } from "shell-quote";
import type { Foreground } from "../channel.js";
import type { ShellIntegration } from "../open/launch.js";
import type { Output } from "../output/output.js";
import type { ExitStatus } from "../terminal-types.js";
import { CommandDelivery, TRIGGER } from "./command-delivery.js";
import { dialectOf, type HookDialect } from "./dialects.js";
import { InterruptRetry } from "./interrupt-retry.js";
import { MARKS } from "./marks.js";
import { PromptPreamble } from "./prompt-preamble.js";
import type { RejoinPoint, ShellNote } from "./rejoin.js";
import { ShellIdentity } from "./shell-identity.js";
import type { Effect, Phase, Prompt, ShellEvent, ShellState } from "./shell-state.js";
import { ENDING, promptAt, RUNNING, transition } from "./shell-state.js";

const MAX_SAVED_COMMAND_CHARS = 2000;
const INTERRUPTED = 130;
const CONTINUATION_PROMPT_MS = 300;
const REMOTE_ECHO_MS = 5000;
const CHALLENGE = /^\d{0,9}$/;

export interface DrivenCommand {
  /** Absent for a typed command. */
  readonly text?: string;
  /** For an elevated command: what the shell runs instead of `text`. */
  readonly placeholder?: string;
  readonly onEnd?: (status: ExitStatus) => void;
  /** The transcript offsets of its output. */
  from?: number;
  to?: number;
  exitCode?: number;
  /** It never started, because the shell would not discard a half-typed line. */
  blocked?: boolean;
  /** A result has reported its end. */
  reported?: boolean;
}

interface ShellHost {
  write(text: string): void;
  /** The shell now waits for the acknowledgement, and discards all input that is written before it. */
  commandEnded(): void;
  /** A part of the input that the shell is discarding. */
  inputUnread(bytes: Buffer): void;
  inputDiscarded(): void;
  /** So much input is unsent that a remote host must not be able to request more. */
  isBackedUp(): boolean;
  /** Audits the line that reinstalls the hooks. If that fails it returns false, and the line must not be typed. */
  recordHooksLine(line: string): boolean;
  image(): string | undefined;
  /** Stores what a later daemon needs to rejoin a persistent terminal. */
  saveNote(note: ShellNote): void;
}

/** Undoes what the hooks and the terminal driver did to a report of unread input. */
const decodeUnread = (bytes: Buffer): Buffer =>
  Buffer.from(bytes.toString("latin1").replaceAll("\r\n", "\n").replaceAll("\x1f", "\x1b"), "latin1");

/** Runs commands in a shell. It turns marks, calls and polls into the events of shell-state.ts, and performs the effects. */
export class DrivenShell {
  dialect: HookDialect = "sh";
  /** Absent until the start-up files are done. */
  directory: string | undefined;
  /** The command that is queued or running. */
  command: DrivenCommand | undefined;
  last: DrivenCommand | undefined;
  /** Somebody is attached with tmux itself, so their keys bypass ptygate. */
  hasTmuxClient = false;
  readonly preamble: PromptPreamble;
  readonly identity: ShellIdentity;
  private readonly delivery: CommandDelivery;
  private state: ShellState = RUNNING;
  /** The number of the last `commandEnd` mark. */
  private turn = 0;
  /** The hooks are reading input until that mark is acknowledged, and would discard a trigger. */
  private owesAcknowledgement = false;
  /** The shell shows neither prompt nor echo, as after `exec 2>file`. */
  private isMute = false;
  /** When a command last started or ended. */
  private changedMs = 0;
  private interruptRetry: InterruptRetry | undefined;
  /** The command during which the hooks were last reinstalled. A remote shell gets one attempt per command. */
  private adoptedDuring: DrivenCommand | undefined;

  constructor(
    public integration: ShellIntegration,
    private readonly output: Output,
    private readonly host: ShellHost,
  ) {
    this.delivery = new CommandDelivery(integration, output);
    this.preamble = new PromptPreamble(output);
    this.identity = new ShellIdentity(integration, output, host.image);
  }

  get phase(): Phase {
    return this.state.phase;
  }

  /** The current prompt, also while its line is being cleared. */
  get prompt(): Prompt | undefined {
    const { state } = this;
    return state.phase === "prompt" ? state : state.phase === "clearing" ? state.prompt : undefined;
  }

  get idle(): boolean {
    return (this.phase === "prompt" || this.phase === "ending") && this.command?.text === undefined;
  }

  /** ptygate has typed at the current prompt. */
  get dirty(): boolean {
    return this.prompt?.line === "typed";
  }

  /** The last line of the current prompt, in each known form. */
  get promptTexts(): string[] {
    const { transcript, stdout, commandStart } = this.output;
    const lineUpTo = (to: number): string =>
      stdout.plain({ from: Math.max(commandStart, transcript.lineStart(to)), to, verbatim: true });
    // A redrawn line with a wide gap ends in a right-hand prompt, and so includes what was typed.
    return (this.prompt?.knownEnds ?? [])
      .filter((end) => end >= transcript.start)
      .map(lineUpTo)
      .filter((line, at) => at === 0 || !/\S {4,}\S/.test(line));
  }

  /** How long the shell has been running its command, or drawing its prompt. */
  get ageMs(): number {
    return performance.now() - this.changedMs;
  }

  /** Away from the prompt, the command stays queued until the next one. */
  run(command: DrivenCommand): void {
    const { state } = this;
    this.command = command;
    try {
      this.dispatch("run");
    } catch (error) {
      // The command file could not be written, as on a full disk, so no trigger was typed.
      this.state = state;
      this.command = undefined;
      throw error;
    }
  }

  /** Ends a command that is still queued. */
  withdraw(): void {
    this.dispatch("withdraw");
  }

  clearLine(): void {
    this.dispatch("clear");
  }

  /** Types at the prompt. Only the last character of `text` may submit or abandon the line. */
  type(text: string): void {
    // A theme may have redrawn its prompt without marks.
    this.output.transcript.hide(Math.max(this.prompt?.end ?? 0, this.output.lastLineStart));
    this.changedMs = performance.now();
    this.dispatch(text.endsWith("\x03") ? "abandon" : /[\r\n\x0f]$/.test(text) ? "submit" : "type");
    if (this.phase === "submitted") {
      this.command ??= {};
      this.saveNote(undefined);
      if (this.isMute) {
        // Whether a shell without a prompt echoes depends on timing.
        this.output.transcript.reveal();
        this.output.expectEcho({ text, modes: undefined, awaited: false });
      }
    }
    this.host.write(text);
  }

  /** Retypes a tmux client's keys, as if they came from that client. False if the shell is not ready for them. */
  retype(keys: string): boolean {
    // sh has no line editor that would redraw them after the prompt.
    if (this.phase !== "prompt" && (this.phase !== "ending" || this.dialect === "sh")) return false;
    this.dispatch("unseenInput");
    this.host.write(keys);
    return true;
  }

  /** Types Ctrl+C to the running command. `toShell`: a shell is in the foreground, and may miss the key. */
  interrupt(toShell: boolean): void {
    this.interruptRetry = new InterruptRetry(toShell, this.identity);
    this.host.write("\x03");
  }

  onText(bytes: Buffer): void {
    if (this.delivery.isDrawing) return;
    if (this.phase === "triggered") {
      this.delivery.bufferEcho(bytes);
      return;
    }
    if (this.hasTmuxClient && this.phase === "prompt") this.dispatch("unseenInput");
    this.output.append(bytes);
    // sh does not mark the start of a typed command. Its echo comes from the kernel, and ends with the line.
    if (this.dialect === "sh") this.revealAfterEcho(this.state);
  }

  onMark(letter: string, payload: string, bytes: Buffer): void {
    const mark = MARKS[letter];
    const { key } = this.integration;
    if (!mark || (mark.isKeyed && !payload.startsWith(key))) return;
    const text = payload.slice(key.length);
    if (mark.name === "hooksLoaded") this.onHooksLoaded(text);
    else if (mark.name === "commandEnd") this.onCommandEnd(text);
    else if (mark.name === "commandRequest") this.onCommandRequest(text);
    else if (mark.name === "drawStart" || mark.name === "drawEnd") this.delivery.isDrawing = mark.name === "drawStart";
    else if (mark.name === "unreadInput") {
      if (this.phase === "ending") this.host.inputUnread(decodeUnread(bytes.subarray(key.length)));
    } else if (mark.name === "inputDiscarded") {
      if (this.phase === "ending") this.host.inputDiscarded();
    } else this.dispatch(mark.name);
  }

  /** Makes up for marks that did not come. `waiting`: something in the foreground waits for the keyboard. */
  onPoll(foreground: Foreground, waiting: boolean): void {
    if (this.owesAcknowledgement) return;
    const { state } = this;
    const shellReads = waiting && (foreground.root === "reading" || foreground.activity === "unseen");
    // A reader that cannot be seen may be a program, which a second Ctrl+C would end.
    if (this.interruptRetry?.wasMissed(foreground, shellReads && foreground.activity !== "unseen")) {
      this.host.write("\x03");
    } else if (state.phase === "submitted" && (this.dialect === "sh" || this.isMute)) {
      if (this.hasStartedUnmarked(state.echoFrom, foreground, waiting)) this.dispatch("programRuns");
    } else if (waiting) this.dispatch(shellReads ? "shellReads" : "programRuns");
  }

  /** `isLost`: only the connection has ended, and the shell and its command go on in tmux. */
  onExit(exitCode: number, isLost = false): void {
    this.dispatch("exit");
    if (!isLost) this.finishCommand(exitCode);
    this.delivery.files?.close(isLost);
  }

  /** Reinstalls the hooks in a shell that waits at a prompt without them, as after `exec bash`. */
  adopt(foreground: Foreground): void {
    if (this.phase !== "running" || (!this.integration.local && this.adoptedDuring === this.command)) return;
    if (!this.identity.canAdopt(foreground)) return;
    const line = `. ${quote([this.integration.hooksFile])}`;
    if (!this.host.recordHooksLine(line)) return;
    this.identity.adopt();
    this.adoptedDuring = this.command;
    this.output.transcript.hide(this.output.promptStart ?? this.output.transcript.end);
    this.delivery.files?.fillHooks();
    this.host.write(` ${line}\r`);
  }

  /** Restores the state in which an earlier daemon or connection left the shell. */
  rejoin({ note, phase, unacknowledgedEnd, from, directory }: RejoinPoint): void {
    const { output } = this;
    const command: DrivenCommand = { text: note.command, from, exitCode: note.exitCode };
    Object.assign(this, { dialect: note.dialect, turn: note.turn, directory });
    this.identity.image = note.image;
    output.commandStart = from;
    if (phase === "running") {
      this.command = note.exitCode === undefined ? command : { from };
      const { key } = this.integration;
      if (unacknowledgedEnd?.startsWith(key)) this.onCommandEnd(unacknowledgedEnd.slice(key.length));
      return;
    }
    this.last = note.exitCode === undefined ? undefined : command;
    this.state = ENDING;
    if (phase === "ending") return;
    const { end } = output.transcript;
    output.transcript.hide(output.lastLineStart);
    output.transcript.reveal();
    // The replayed line may contain typed text.
    this.state = { ...promptAt(end, "unseen"), knownEnds: output.seemsToWait ? [end] : [] };
  }

  private onHooksLoaded(shell: string): void {
    this.dialect = dialectOf(shell) ?? "sh";
    this.identity.image = this.host.image();
    this.turn = 0;
    this.preamble.forget();
  }

  private onCommandRequest(challenge: string): void {
    const isExpected = this.state.phase === "triggered" && this.state.awaitsRequest;
    if (!CHALLENGE.test(challenge) || (!isExpected && this.host.isBackedUp())) return;
    this.host.write(this.delivery.takeText(this.dialect, challenge));
    this.dispatch("commandSent");
  }

  private onCommandEnd(report: string): void {
    const [, turn, status, directory = ""] = /^(\d+);(\d+);(.*)$/s.exec(report) ?? [];
    // The shell waits only for the latest acknowledgement, so an earlier one would land at the prompt.
    if (!(Number(turn) > this.turn)) return;
    if (this.turn === 0) this.delivery.files?.emptyHooks();
    this.turn = Number(turn);
    this.directory = directory.replaceAll("\r\n", "\n");
    this.dispatch("commandEnd", Number(status));
  }

  /** On a remote host, a line has started a command if no continuation prompt follows its echo. */
  private hasStartedUnmarked(echoFrom: number, { root }: Foreground, waiting: boolean): boolean {
    if (this.integration.local) return waiting || root === "background";
    const hasEchoed = this.isMute || this.output.transcript.lineEnd(echoFrom) !== undefined;
    return this.ageMs > (hasEchoed ? CONTINUATION_PROMPT_MS : REMOTE_ECHO_MS);
  }

  /** `exitCode` is for a command that this event finishes. */
  private dispatch(event: ShellEvent, exitCode: number = INTERRUPTED): void {
    const previous = this.state;
    const [state, ...effects] = transition(previous, event, {
      offset: this.output.transcript.end,
      hasCommand: this.command?.text !== undefined,
      isRemote: !this.integration.local,
    });
    this.state = state;
    for (const effect of effects) this.perform(effect, previous, exitCode);
  }

  /** Runs after the state has changed. `finishCommand` comes last in its rows, because `onEnd` may call back in. */
  private perform(effect: Effect, previous: ShellState, exitCode: number): void {
    const { output, command } = this;
    const { transcript } = output;
    if (effect === "typeTrigger") this.typeTrigger();
    // Ctrl+C is the one key that ends a half-typed line, a continuation, a search and a menu, in every keymap.
    else if (effect === "typeCtrlC") this.host.write("\x03");
    else if (effect === "showCommand") this.delivery.showAs(command?.text ?? "");
    else if (effect === "beginOutput") this.beginOutput();
    else if (effect === "endTurn") this.endTurn();
    else if (effect === "finishCommand") this.finishCommand(exitCode);
    else if (effect === "dropTypedCommand" && command?.text === undefined) this.command = undefined;
    else if (effect === "blockCommand" && command) command.blocked = true;
    else if (effect === "hide") transcript.hide(transcript.end);
    else if (effect === "hidePreamble") transcript.hide(this.preamble.promptStarts());
    else if (effect === "hideUnmarkedPrompt") transcript.hide(output.commandStart, transcript.end);
    else if (effect === "reveal") transcript.reveal();
    else if (effect === "revealAfterEcho") this.revealAfterEcho(previous);
    else if (effect === "mute" || effect === "unmute") this.isMute = effect === "mute";
    else if (effect === "suspectLostHooks") this.identity.mayHaveLostHooks = true;
  }

  private typeTrigger(): void {
    this.delivery.put(this.command?.placeholder ?? this.command?.text ?? "", this.dialect);
    this.saveNote(this.command);
    // Users rebind Ctrl+J in a line editor. Without an editor, only Ctrl+J ends a line under every `stty` setting.
    this.host.write(TRIGGER + (this.dialect === "sh" ? "\n" : "\r"));
  }

  private beginOutput(): void {
    const { transcript } = this.output;
    this.command ??= {};
    this.changedMs = performance.now();
    this.command.from = this.output.commandStart = transcript.end;
    transcript.reveal();
    // stderr's offsets stay, because its pipe can be read before this mark.
    if (this.command.text !== undefined) transcript.unread = transcript.lastInput = transcript.end;
  }

  private revealAfterEcho(state: ShellState): void {
    const echoFrom = "echoFrom" in state ? state.echoFrom : undefined;
    if (echoFrom === undefined || this.isMute || this.output.commandStart > echoFrom) return;
    const end = this.output.transcript.lineEnd(echoFrom);
    if (end === undefined) return;
    this.changedMs = performance.now();
    this.output.transcript.reveal(end);
    this.output.commandStart = end;
  }

  private endTurn(): void {
    const { output, command, turn } = this;
    output.transcript.reveal();
    output.programEnded();
    output.commandStart = output.transcript.end;
    this.identity.mayHaveLostHooks = this.delivery.isDrawing = false;
    this.interruptRetry = undefined;
    this.changedMs = performance.now();
    this.preamble.commandEnded();
    this.host.commandEnded();
    // Typing the trigger by hand must not run the command again.
    if (command?.text !== undefined && command.from !== undefined) this.delivery.clear(this.dialect);
    this.owesAcknowledgement = true;
    // The acknowledgement makes the shell draw its prompt, which would delay the result.
    setImmediate(() => this.acknowledge(turn));
  }

  private acknowledge(turn: number): void {
    this.owesAcknowledgement = false;
    if (turn !== this.turn) return;
    this.saveNote(this.last);
    const answer = `${this.integration.answer}${turn}~`;
    this.host.write(this.dialect === "sh" ? `\n${answer}\n` : answer);
  }

  private finishCommand(exitCode: number): void {
    const { command } = this;
    if (!command) return;
    this.command = undefined;
    this.last = command;
    command.to = this.output.transcript.end;
    command.exitCode = exitCode;
    command.onEnd?.({ exitCode });
  }

  private saveNote(command: DrivenCommand | undefined): void {
    const { dialect, turn, identity } = this;
    // The image may not have been known when the hooks were loaded.
    identity.image ??= this.host.image();
    const text = command?.text?.slice(0, MAX_SAVED_COMMAND_CHARS);
    this.host.saveNote({ dialect, turn, image: identity.image, command: text, exitCode: command?.exitCode });
  }
}
