import { printable } from "../../common/text/printable.js";
import type { ShellIntegration } from "../open/launch.js";
import type { Output } from "../output/output.js";
import { CommandFile } from "./command-file.js";
import type { HookDialect } from "./dialects.js";
import { HooksFile } from "./hooks-file.js";

/** An alias that fetches the command and evaluates it. The blank keeps it out of the history. */
export const TRIGGER = " __pg";
const MAX_ECHO_CHARS = 8192;
/** sh reads whole lines, which the kernel cuts at 1,024 bytes on some systems. */
const SH_LINE = /.{1,200}/gs;
const UNSAFE = /[^ -[\]-}]/g;

/** For `printf %b`, in characters that no terminal acts on. A tilde ends it. */
const escaped = (bytes: string): string =>
  bytes.replace(UNSAFE, (byte) => `\\0${byte.charCodeAt(0).toString(8).padStart(3, "0")}`);

/** Gets a command's text to a driven shell, by a file or else over the terminal, and shows it in place of the trigger. */
export class CommandDelivery {
  readonly hooksFile: HooksFile | undefined;
  /** The hooks are drawing the command for tmux, which is not output. */
  isDrawing = false;
  private readonly file: CommandFile | undefined;
  private unsent: string | undefined;
  /** The echo of the trigger, held back to be shown as the command. */
  private echo = "";

  constructor(
    { local, hooksFile }: ShellIntegration,
    private readonly output: Output,
  ) {
    this.file = local && new CommandFile(local.commandFile);
    this.hooksFile = local && new HooksFile(hooksFile, local.hooksText);
  }

  /** The shell has yet to ask for the text. */
  get awaitsRequest(): boolean {
    return this.unsent !== undefined;
  }

  put(command: string, dialect: HookDialect): void {
    if (this.file) this.file.put(command, dialect);
    else this.unsent = command;
  }

  clear(dialect: HookDialect): void {
    this.file?.put("", dialect);
    this.unsent = undefined;
  }

  /** What to type to a shell that has asked. The command is empty if the trigger was typed by hand. */
  takeText(dialect: HookDialect, challenge: string): string {
    const bytes = Buffer.from(this.unsent ?? "").toString("latin1");
    this.unsent = undefined;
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
    // The cut is at a blank, since half a secret would not be recognised.
    const cut = `${command.slice(0, Math.max(0, command.lastIndexOf(" ", MAX_ECHO_CHARS)))} …`;
    const shown = (command.length > MAX_ECHO_CHARS ? cut : command).split("\n").map(printable).join("\r\n");
    const at = echo.lastIndexOf(TRIGGER);
    const line = at < 0 ? `${echo}${shown}\r\n` : echo.slice(0, at) + shown + echo.slice(at + TRIGGER.length);
    this.output.append(Buffer.from(line));
  }

  /** A shell that goes on may be about to read its command. */
  close(goesOn: boolean): void {
    this.file?.close(!goesOn);
    this.hooksFile?.close();
  }
}
