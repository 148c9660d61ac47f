import { printable } from "../../common/text/printable.js";
import type { ShellIntegration } from "../open/launch.js";
import type { Output } from "../output/output.js";
import type { HookDialect } from "./dialects.js";
import { ShellFiles } from "./shell-files.js";

/** An alias that fetches the command and evaluates it. The leading space keeps it out of the history. */
export const TRIGGER = " __pg";
const MAX_ECHO_CHARS = 8192;
/** sh reads whole lines, which the kernel cuts at 1,024 bytes on some systems. */
const SH_LINE = /.{1,200}/gs;
const UNSAFE = /[^ -[\]-}]/g;

/** Encodes for `printf %b`, using only characters that no terminal acts on, and no tilde, which ends the text. */
const escaped = (bytes: string): string =>
  bytes.replace(UNSAFE, (byte) => `\\0${byte.charCodeAt(0).toString(8).padStart(3, "0")}`);

/** Passes a command to a driven shell, by file or (if remote) over the terminal, and shows it in place of the trigger. */
export class CommandDelivery {
  readonly files: ShellFiles | undefined;
  /** The hooks are drawing the command for tmux, which is not output. */
  isDrawing = false;
  private unsent = "";
  /** The echo of the trigger, buffered so that the command can be shown instead. */
  private echo = "";

  constructor(
    { local, hooksFile }: ShellIntegration,
    private readonly output: Output,
  ) {
    this.files = local && new ShellFiles(local.commandFile, hooksFile, local.hooksText);
  }

  put(command: string, dialect: HookDialect): void {
    if (this.files) this.files.putCommand(command, dialect);
    else this.unsent = command;
  }

  clear(dialect: HookDialect): void {
    this.files?.putCommand("", dialect);
    this.unsent = "";
  }

  /** The reply to a `commandRequest` mark. The command is empty if the trigger was typed by hand. */
  takeText(dialect: HookDialect, challenge: string): string {
    const bytes = Buffer.from(this.unsent).toString("latin1");
    this.unsent = "";
    if (dialect !== "sh") return `${challenge}${escaped(bytes)}${challenge}~`;
    return ["", challenge, ...(bytes.match(SH_LINE) ?? []).map(escaped), `~${challenge}\n`].join("\n");
  }

  bufferEcho(bytes: Buffer): void {
    this.echo += bytes.toString("latin1");
    if (this.echo.length > MAX_ECHO_CHARS) this.showAs(TRIGGER);
  }

  showAs(command: string): void {
    const echo = Buffer.from(this.echo, "latin1").toString();
    this.echo = "";
    // Cut at a space, because the redactor would not recognise half a secret.
    const cut = `${command.slice(0, Math.max(0, command.lastIndexOf(" ", MAX_ECHO_CHARS)))} …`;
    const shown = (command.length > MAX_ECHO_CHARS ? cut : command).split("\n").map(printable).join("\r\n");
    const at = echo.lastIndexOf(TRIGGER);
    const line = at < 0 ? `${echo}${shown}\r\n` : echo.slice(0, at) + shown + echo.slice(at + TRIGGER.length);
    this.output.append(Buffer.from(line));
  }
}
