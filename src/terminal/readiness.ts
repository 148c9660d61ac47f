import { GateError } from "../common/errors.js";
import { printable } from "../common/text/printable.js";
import type { Views } from "./output/views.js";
import type { TerminalParts } from "./terminal-parts.js";
import type { TerminalOptions, WaitOptions } from "./terminal-types.js";

const MAX_QUOTED_CHARS = 200;
/** Enough for keys that are on their way. A human may pause for hours, and the agent should hear of that soon. */
const HUMAN_WAIT_MS = 2000;

/** Says why a terminal takes no command, or no input at all. */
export class Readiness {
  isClosing = false;
  private readonly nothingSent: string;

  constructor(
    private readonly parts: TerminalParts,
    private readonly views: Views,
    private readonly options: Pick<TerminalOptions, "name" | "redactor">,
  ) {
    this.nothingSent = `Nothing was sent to terminal "${printable(options.name)}".`;
  }

  assertAlive(): void {
    const { exitStatus: ending } = this.parts;
    if (!ending && !this.isClosing) return;
    throw new GateError("invalid", {
      what: this.nothingSent,
      why: ending ? `It has ended, with code ${ending.exitCode}.` : "It is closing.",
      next: "Start another with terminal_open.",
    });
  }

  assertNoHumanTyping(): void {
    if (!this.parts.isHumanTyping) return;
    throw new GateError("busy", {
      what: this.nothingSent,
      why: "A human is typing there, and has not finished the line.",
      next: "Try again once they have submitted or erased it, or start another with terminal_open.",
    });
  }

  /** Gives a human who is typing a moment to finish. Throws if their line has changed what the call would mean. */
  async awaitHuman(wait: WaitOptions, isInput: boolean, cwd: () => string): Promise<void> {
    const { parts } = this;
    const [wasIdle, directory] = [parts.idle, cwd()];
    const wasRunning = parts.shell?.phase === "running";
    const isFree = (): boolean => !parts.isHumanTyping && (parts.idle || !wasIdle);
    await parts.waiters.until(
      { waitMs: Math.min(wait.waitMs, HUMAN_WAIT_MS), signal: wait.signal },
      { over: () => parts.exitStatus !== undefined || isFree(), definite: () => false },
    );
    wait.signal.throwIfAborted();
    this.assertNoHumanTyping();
    const hasOtherReader = !isFree() || (isInput && wasRunning && parts.idle);
    if (parts.exitStatus || (!hasOtherReader && directory === cwd())) return;
    throw new GateError("busy", {
      what: this.nothingSent,
      why: `A human was typing there, and ${directory === cwd() ? "another program has the keyboard now" : `its directory is now ${this.quoted(cwd())}`}.`,
      next: "See what happened with terminal_read, then send what fits.",
    });
  }

  /** `command` is the one that it is known to run. */
  assertReady(command: string | undefined): void {
    this.assertAlive();
    const { nothingSent: what } = this;
    const { shell, channel, inputQueue: typist } = this.parts;
    if (channel.isConnecting) {
      throw new GateError("busy", {
        what,
        why: `It is still logging in. Its last line is ${this.quoted(this.views.prompt())}.`,
        next: "At a password prompt call terminal_secret. Otherwise wait with terminal_read.",
      });
    }
    if (!shell) {
      throw new GateError("invalid", {
        what,
        why: `It runs ${this.quoted(command ?? "")} in place of a shell.`,
        next: "Type to it with terminal_send, or run the command in another terminal.",
      });
    }
    if (shell.phase !== "running") this.assertNoHumanTyping();
    if (this.parts.idle || (shell.phase === "clearing" && !shell.command && !typist.pending)) return;
    const running = command ?? channel.foreground().programs[0]?.join(" ");
    throw new GateError("busy", {
      what,
      why:
        shell.directory === undefined
          ? `The shell's start-up files have not finished. Its last line is ${this.quoted(this.views.prompt())}.`
          : `It is still running ${running ? this.quoted(running) : "a command"}.`,
      next: "Wait with terminal_read, answer or press ctrl+c with terminal_send, or start another with terminal_open.",
    });
  }

  private quoted(text: string): string {
    const masked = this.options.redactor.mask(text);
    return `"${printable(masked.slice(0, MAX_QUOTED_CHARS))}${masked.length > MAX_QUOTED_CHARS ? "…" : ""}"`;
  }
}
