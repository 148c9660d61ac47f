import { advice, joinMessages, NAME } from "../common/advice.js";
import { InputRefusedError } from "../common/errors.js";
import { printable } from "../common/text/printable.js";
import type { TerminalParts } from "./terminal-parts.js";
import type { TerminalOptions, WaitOptions } from "./terminal-types.js";

const MAX_QUOTED_CHARS = 200;
/** Enough for keys that are in flight. A human may pause for hours, so the agent gets an error instead of a long wait. */
const HUMAN_WAIT_MS = 2000;

/** Throws the reason why a terminal accepts no command, or no input at all. */
export class Readiness {
  isClosing = false;

  constructor(
    private readonly parts: TerminalParts,
    private readonly options: Pick<TerminalOptions, "name" | "redactor">,
  ) {}

  assertAlive(): void {
    const { exitStatus } = this.parts;
    if (!exitStatus && !this.isClosing) return;
    throw new InputRefusedError("invalid", this.options.name, {
      why: exitStatus ? `It has ended, with code ${exitStatus.exitCode}.` : "It is closing.",
      next: advice`Start another with ${NAME.open}.`,
    });
  }

  assertNoHumanTyping(): void {
    if (!this.parts.isHumanTyping) return;
    throw new InputRefusedError("busy", this.options.name, {
      why: "A human is typing there, and has not finished the line.",
      next: advice`Try again once they have submitted or erased it, or start another with ${NAME.open}.`,
    });
  }

  /** Gives a human who is typing a moment to finish. Throws if their line has changed what the call would mean. */
  async awaitHuman(wait: WaitOptions, isInput: boolean, cwd: () => string): Promise<void> {
    const { parts } = this;
    const [wasIdle, directory] = [parts.idle, cwd()];
    const wasRunning = parts.shell?.phase === "running";
    const isFree = (): boolean => !parts.isHumanTyping && (parts.idle || !wasIdle);
    await parts.waitUntil(Math.min(wait.waitMs, HUMAN_WAIT_MS), isFree, wait.signal);
    wait.signal.throwIfAborted();
    this.assertNoHumanTyping();
    const hasOtherReader = !isFree() || (isInput && wasRunning && parts.idle);
    if (parts.exitStatus || (!hasOtherReader && directory === cwd())) return;
    throw new InputRefusedError("busy", this.options.name, {
      why: `A human was typing there, and ${directory === cwd() ? "another program has the keyboard now" : `its directory is now ${this.quoted(cwd())}`}.`,
      next: advice`See what happened with ${NAME.read}, then decide what to send.`,
    });
  }

  /** `command` is the running command, if it is known. */
  assertReady(command: string | undefined): void {
    this.assertAlive();
    const { shell, channel, inputQueue } = this.parts;
    if (channel.isConnecting) {
      throw new InputRefusedError("busy", this.options.name, {
        why: `It is still logging in. Its last line is ${this.quoted(this.parts.output.maskedPrompt())}.`,
        next: joinMessages(
          advice`At a password prompt call ${NAME.secret}.`,
          advice`Otherwise wait with ${NAME.read}.`,
        ),
      });
    }
    if (!shell) {
      throw new InputRefusedError("invalid", this.options.name, {
        why: `It runs ${this.quoted(command ?? "")} in place of a shell.`,
        next: advice`Type to it with ${NAME.send}, or run the command in another terminal.`,
      });
    }
    if (shell.phase !== "running") this.assertNoHumanTyping();
    if (this.parts.idle || (shell.phase === "clearing" && !shell.command && !inputQueue.pending)) return;
    const running = command ?? channel.foreground().programs[0]?.join(" ");
    throw new InputRefusedError("busy", this.options.name, {
      why:
        shell.directory === undefined
          ? `The shell's start-up files have not finished. Its last line is ${this.quoted(this.parts.output.maskedPrompt())}.`
          : `It is still running ${running ? this.quoted(running) : "a command"}.`,
      next: advice`Wait with ${NAME.read}, answer or press ${NAME.ctrlC} with ${NAME.sendKey}, or start another with ${NAME.open}.`,
    });
  }

  private quoted(text: string): string {
    const masked = this.options.redactor.mask(text);
    return `"${printable(masked.slice(0, MAX_QUOTED_CHARS))}${masked.length > MAX_QUOTED_CHARS ? "…" : ""}"`;
  }
}
