import { setTimeout as sleep } from "node:timers/promises";
import { GateError } from "../../common/errors.js";
import { TRIGGER } from "../shell/command-delivery.js";
import { SHELL_STEP_MS } from "../shell/interrupt-retry.js";
import type { HumanLine } from "./human-line.js";
import type { InputContext } from "./input-queue.js";
import { type RecoveredKeys, TypeAhead } from "./type-ahead.js";

/** Far more than a paste. */
const MAX_WAITING_CHARS = 1024 * 1024;
/** A bracketed paste submits nothing, whatever it contains. */
const UP_TO_SUBMIT = /^(?:\x1b\[200~[^\x1b]*\x1b\[201~|[^\r\n\x03\x0f])*[\r\n\x03\x0f]?/;
/** Lines that follow a command wait this long for its end, so that a paste is not echoed again after each line. */
const QUICK_COMMAND_MS = 250;
/** This wait times out only if the program itself has read the Ctrl+D. */
const CTRL_D = { waitMs: 1000, pollMs: 2 };
/** On a remote host, a line that the program has read cannot be distinguished from one that is still unread. */
const MAY_BE_DROPPED = "\r\nptygate: the agent's interrupt drops any whole lines that a human has typed ahead.\r\n";
const DROPPED = "\r\nptygate: the terminal changed what a human typed ahead, so none of it runs. Type it again.\r\n";

/** For each line that had to wait for the shell's prompt. */
export interface DelayedLineHooks {
  /** The line goes on waiting until this has settled. */
  prepare(): Promise<void> | undefined;
  /** Called just before it is submitted. */
  onSubmit(line: string): void;
}

/** Queues a human's keys. None is lost: what a command leaves unread is typed again at the shell's prompt. */
export class HumanKeyQueue {
  delayedLines: DelayedLineHooks | undefined;
  private preparing: Promise<void> | undefined;
  private typeAhead = new TypeAhead();
  private waiting = "";
  private waitsUntilMs = 0;
  private startsWithSecret = false;
  private awaitsReport = false;
  private hadTmuxClient = false;
  /** What a tmux client typed ahead, until the shell can take it. */
  private fromTmux = "";
  private release: (() => void) | undefined;

  constructor(private readonly parts: InputContext & { readonly humanLine: HumanLine }) {}

  /** Some keys have not reached their reader yet. */
  get pending(): boolean {
    return this.waiting !== "" || (this.awaitsReport && this.mayBeUnread);
  }

  /** The command that runs, or has just ended, may have been given a human's keys. */
  get mayBeUnread(): boolean {
    return this.hadTmuxClient || this.typeAhead.hasHumanKeys;
  }

  assertRoom(text: string): void {
    if (text.includes("\x03") || this.waiting.length + this.parts.channel.unsentBytes < MAX_WAITING_CHARS) return;
    throw new GateError("busy", {
      what: "Your last keys were not typed.",
      why: "1 MB of earlier input is still unread.",
      next: "Wait, or drop it with Ctrl+C.",
    });
  }

  /** `isSecret`: its first line answers a password prompt. */
  type(text: string, isSecret: boolean): void {
    if (text.includes("\x03")) {
      this.waiting = "";
      if (this.awaitsReport) this.typeAhead = new TypeAhead();
    }
    const isFirst = !this.waiting;
    if (isFirst && this.parts.shell?.phase === "running") this.waitsUntilMs = 0;
    this.startsWithSecret ||= isSecret && isFirst;
    this.waiting += text;
    this.advance({ isDelayed: !isFirst });
  }

  /** Text that is not a human's was typed to the foreground program. */
  noteOtherInput(text: string): void {
    this.typeAhead.wrote(text, false);
  }

  noteTmuxClient(): void {
    this.hadTmuxClient = true;
  }

  noteUnread(bytes: Buffer): void {
    this.typeAhead.report(bytes);
  }

  commandEnded(): void {
    this.awaitsReport = true;
  }

  /** The shell has reported all that was left unread. Returns whether all of that is typed again. */
  recover(): boolean {
    const { shell } = this.parts;
    const ownText = shell && new RegExp(`${shell.integration.answer}\\d+~|${TRIGGER}\n`, "g");
    const recovered = this.typeAhead.recover(this.hadTmuxClient, ownText);
    this.typeAhead = new TypeAhead();
    this.awaitsReport = false;
    this.hadTmuxClient = shell?.hasTmuxClient === true;
    this.requeue(recovered);
    return recovered.isComplete;
  }

  private requeue({ keys, isFromTmux }: RecoveredKeys): void {
    if (keys === undefined) this.parts.output.append(Buffer.from(DROPPED));
    else if (isFromTmux) this.fromTmux += keys;
    else this.waiting = keys + this.waiting;
  }

  /** Saves a human's unread keys before an agent's Ctrl+C, Ctrl+Z or Ctrl+\, on which the kernel discards all unread input. */
  async rescue(): Promise<void> {
    const { channel, output, shell } = this.parts;
    if (!this.mayBeUnread || shell?.phase !== "running" || output.screen.paintedSince !== undefined) return;
    const { activity } = channel.foreground();
    const lines = this.hadTmuxClient && activity === "busy" ? await this.takeWithUnfinished() : this.takeLines();
    if (shell.phase !== "running") return;
    if (channel.pid === 0 && this.typeAhead.hasHumanLines) output.append(Buffer.from(MAY_BE_DROPPED));
    const { unfinishedLine } = this.typeAhead;
    const isPending = activity !== "reading" || output.lastLine.includes(unfinishedLine);
    if (isPending && !/[^\n\x04]\x04*$/.test(lines)) this.typeAhead.report(Buffer.from(unfinishedLine));
    this.requeue(this.typeAhead.recover(this.hadTmuxClient));
    this.waitsUntilMs = performance.now() + QUICK_COMMAND_MS;
  }

  /** Reported at once, so that they stay ahead of what the shell reports if the command ends meanwhile. */
  private takeLines(): string {
    const lines = this.parts.channel.takeUnread?.() ?? "";
    this.typeAhead.report(Buffer.from(lines));
    return lines;
  }

  /** Ctrl+D makes an unfinished line readable. tmux acknowledges a key before it writes it, so the input has to be polled. */
  private async takeWithUnfinished(): Promise<string> {
    const { channel, shell } = this.parts;
    channel.write("\x04");
    await channel.flushed?.();
    const deadline = performance.now() + (channel.pid === 0 ? 0 : CTRL_D.waitMs);
    let lines = "";
    while (shell?.phase === "running") {
      lines += this.takeLines();
      if (/[^\n]$/.test(lines) || performance.now() >= deadline) break;
      await sleep(CTRL_D.pollMs);
    }
    return lines;
  }

  advance({ isDelayed = true, isPrepared = false } = {}): void {
    const { shell, inputQueue, humanLine, poller, exitStatus } = this.parts;
    if (this.awaitsReport && shell?.phase !== "ending") this.recover();
    if (!this.waiting && !this.fromTmux && !this.release) return;
    if (exitStatus) this.waiting = this.fromTmux = "";
    // A tmux client's next keys cannot be delayed, so these go as soon as the shell would show them.
    if (this.fromTmux && !this.awaitsReport && shell?.retype(this.fromTmux)) {
      this.fromTmux = "";
      humanLine.tmuxClient.expectText();
    }
    // Lines that an agent sent earlier go first.
    const mayType = shell?.phase === "prompt" && (!inputQueue.pending || humanLine.isInProgress);
    const [piece = ""] = (mayType && UP_TO_SUBMIT.exec(this.waiting)) || [];
    const isDelayedLine = isDelayed && /[\r\n]$/.test(piece);
    if (shell && piece && (!isDelayedLine || isPrepared || this.prepareLine())) {
      this.waiting = this.waiting.slice(piece.length);
      this.waitsUntilMs = performance.now() + QUICK_COMMAND_MS;
      this.startsWithSecret = false;
      if (isDelayedLine) this.delayedLines?.onSubmit(piece);
      humanLine.typed(piece);
      shell.type(piece);
    }
    const isStuck = shell?.phase === "ending" && this.waiting === "\x03" && shell.ageMs > SHELL_STEP_MS;
    const isDue = shell?.phase === "running" && (poller.waiting || performance.now() >= this.waitsUntilMs);
    if (this.waiting && (!shell || isDue || isStuck)) this.toProgram();
    // If a mark does not come, only a poll detects that the shell has moved on.
    if (this.waiting) this.release ??= poller.retain();
    else {
      this.release?.();
      this.release = undefined;
    }
  }

  /** Returns whether the next line can go at once. If not, it is tried again when that has settled. */
  private prepareLine(): boolean {
    this.preparing ??= this.delayedLines?.prepare()?.then(() => {
      this.preparing = undefined;
      this.advance({ isPrepared: true });
    });
    return !this.preparing;
  }

  private toProgram(): void {
    const { waiting } = this;
    const [secret = ""] = (this.startsWithSecret && UP_TO_SUBMIT.exec(waiting)) || [];
    this.waiting = "";
    this.startsWithSecret = false;
    if (secret) this.typeAhead.wrote(secret, false);
    this.typeAhead.wrote(waiting.slice(secret.length), true);
    this.parts.humanLine.typed(waiting);
    this.parts.humanLine.tmuxClient.wrote(waiting);
    this.parts.inputQueue.write(waiting);
  }
}
