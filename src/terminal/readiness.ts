import { GateError } from "../common/errors.js";
import { visible } from "../common/visible.js";
import type { TerminalOptions } from "./terminal.js";
import type { Views } from "./views.js";
import type { Wiring } from "./wiring.js";

const MAX_QUOTED_CHARS = 200;

/** Says why a terminal takes no command, or no input at all. */
export class Readiness {
  isClosing = false;
  private readonly what: string;

  constructor(
    private readonly parts: Wiring,
    private readonly views: Views,
    private readonly options: Pick<TerminalOptions, "name" | "redactor">,
  ) {
    this.what = `Nothing was sent to terminal "${visible(options.name)}".`;
  }

  assertAlive(): void {
    const { ending } = this.parts;
    if (!ending && !this.isClosing) return;
    throw new GateError("invalid", {
      what: this.what,
      why: ending ? `It has ended, with code ${ending.exitCode}.` : "It is closing.",
      next: "Start another with terminal_open.",
    });
  }

  /** `command` is the one that it is known to run. */
  assertReady(command: string | undefined): void {
    this.assertAlive();
    const { what } = this;
    const { shell, channel, typist } = this.parts;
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
    return `"${visible(masked.slice(0, MAX_QUOTED_CHARS))}${masked.length > MAX_QUOTED_CHARS ? "…" : ""}"`;
  }
}
