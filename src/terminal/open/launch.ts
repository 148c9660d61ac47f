import { delimiter, join, resolve } from "node:path";
import { quote } from "shell-quote";
import { advice, type Message, NAME } from "../../common/advice.js";
import { GateError } from "../../common/errors.js";
import { writeRegularFile } from "../../common/fs/regular-files.js";
import { printable } from "../../common/text/printable.js";
import type { OpenRequest } from "../../policy/request.js";
import type { ExitMark, ProgramSpec } from "../../sandbox/supervisor/launch-plan.js";
import type { PathZones } from "../../sandbox/zones.js";
import { isUsable } from "../backends/find-program.js";
import type { Backend } from "../channel.js";
import { dialectOf, type HookDialect } from "../shell/dialects.js";
import { newNonce } from "../shell/marks.js";
import { type HookSecrets, hooksScript, newHookSecrets, shellStartOf } from "../shell/startup-files.js";
import type { TerminalOptions } from "../terminal-types.js";
import { fixedVariables, IN_MULTIPLEXER, SCRIPTS, startingVariables } from "./environment.js";

export interface ShellIntegration extends HookSecrets {
  readonly argv: readonly string[];
  /** Absent on a remote host, whose files cannot be reached. */
  readonly local?: { readonly commandFile: string; readonly hooksText: string };
}

/** What a terminal starts from. A local terminal in tmux stores it with its pane, so the members' names are fixed. */
export interface Launch {
  readonly program: ProgramSpec;
  readonly folder: string;
  readonly nonce: string;
  readonly isInTmux?: boolean;
  /** It is on a remote host or a device. */
  readonly isRemote?: boolean;
  readonly integration?: ShellIntegration;
  /** What runs in place of a shell. */
  readonly command?: string;
  readonly errorPipe?: string;
}

export interface Setup {
  readonly launch: Launch;
  readonly backend: Backend;
  /** For a local terminal in tmux, whose supervisor outlives the daemon. */
  readonly exitMark?: ExitMark;
}

/** Linux refuses an argument or a variable of 128 KB. */
export const MAX_ARGUMENT_BYTES = 100_000;

const cannotOpen = (why: string, next: Message): GateError =>
  new GateError("invalid", { what: "No terminal was opened.", why, next });

function findShell(name: string, cwd: string, path: string): string {
  const folders = name.includes("/") ? [cwd] : [...path.split(delimiter), "/usr/bin", "/bin"];
  // A relative directory on the PATH would let the workspace supply the shell.
  const candidates = folders.filter((folder) => folder.startsWith("/")).map((folder) => resolve(folder, name));
  const found = candidates.find((candidate) => isUsable(candidate, "isFile"));
  if (found) return found;
  throw cannotOpen(
    `The shell "${printable(name)}" is not installed, or cannot be run.`,
    "Set shell to bash, zsh or sh.",
  );
}

function checkDirectory(cwd: string, zones: PathZones | undefined): void {
  const isConcealed = zones && !zones.isVisible(cwd) && zones.accessAt(cwd) !== "scratch";
  if (!isConcealed && isUsable(zones?.hostPath(cwd) ?? cwd, "isDirectory")) return;
  if (isUsable(cwd, "isDirectory")) {
    throw cannotOpen(`The sandbox does not show ${printable(cwd)}.`, advice`Give a ${NAME.cwd} in the workspace.`);
  }
  throw cannotOpen(
    `${printable(cwd)} is not a directory that can be entered.`,
    advice`Give a ${NAME.cwd} that exists.`,
  );
}

export function checkCommandAndEnv({ env, command }: OpenRequest): void {
  if (command?.includes("\0")) throw cannotOpen("The command has a NUL character.", "Write it as printf '\\0'.");
  for (const [name, value] of Object.entries(env)) {
    if (/^[^=\0]+$/.test(name) && !value.includes("\0") && Buffer.byteLength(value) < MAX_ARGUMENT_BYTES) continue;
    throw cannotOpen(
      `"${printable(name)}" cannot be put in the environment.`,
      `Use a name without "=", and a value under ${MAX_ARGUMENT_BYTES} bytes without NUL.`,
    );
  }
}

/** A command that only names a shell asks for that shell, to be driven like any other. */
export function shellAndCommandOf(request: OpenRequest): { shell: string; command: string | undefined } {
  const named = request.command?.trim() ?? "";
  const isShell = /^[\w./+-]+$/.test(named) && dialectOf(named) !== undefined;
  return isShell ? { shell: named, command: undefined } : { shell: request.shell, command: request.command };
}

export function drivenDialectOf(shell: string): HookDialect {
  const dialect = dialectOf(shell);
  if (dialect) return dialect;
  throw cannotOpen(
    `ptygate drives bash, zsh and sh, and "${printable(shell)}" is none of them.`,
    advice`Leave shell out and give that program as command, then type to it with ${NAME.send}.`,
  );
}

/** Makes `shell` run one command. A command that is too long for an argument is written to `file`. */
export function commandArgv(shell: string, command: string, file: string, errorPipe?: string): ProgramSpec["argv"] {
  const isLong = Buffer.byteLength(command) >= MAX_ARGUMENT_BYTES;
  if (isLong) writeRegularFile(file, `${command}\n`);
  const text = isLong ? `. ${quote([file])}` : command;
  return [shell, "-c", "--", errorPipe ? `exec 2>>${quote([errorPipe])}\n${text}` : text];
}

/** Checks a request, and writes the files that its terminal starts from into `folder`. */
export function prepareLaunch(
  request: OpenRequest,
  options: TerminalOptions,
  folder: string,
  userFiles: boolean,
): Launch {
  const { cwd } = request;
  checkDirectory(cwd, options.supervision?.confinement?.zones);
  checkCommandAndEnv(request);
  const { shell: shellName, command } = shellAndCommandOf(request);
  const dialect = drivenDialectOf(shellName);
  const shell = findShell(shellName, cwd, options.env.PATH ?? "");
  const fixed = fixedVariables(options.id, folder, request.env);
  const env = { ...startingVariables(options.env, request.env), ...fixed, PWD: cwd };
  const errorPipe = options.separateStreams ? join(folder, "stderr") : undefined;
  const commandFile = join(folder, "command");
  const isInTmux = options.tmux !== undefined;
  const common = { folder, nonce: newNonce(), errorPipe, isInTmux };
  if (command !== undefined) {
    return { ...common, program: { argv: commandArgv(shell, command, commandFile, errorPipe), cwd, env }, command };
  }

  const secrets = newHookSecrets(common.nonce, folder);
  const hooksText = hooksScript(secrets, { commandFile, scripts: SCRIPTS, errorPipe, isInTmux, fixed });
  const start = shellStartOf(dialect, { ...secrets, folder, env, reads: userFiles ? "rc" : "none" });
  writeRegularFile(secrets.hooksFile, hooksText);
  for (const [name, lines] of Object.entries(start.files)) {
    writeRegularFile(join(folder, name), `${lines.join("\n")}\n`);
  }
  const argv = [shell, ...start.args] as const;
  return {
    ...common,
    program: { argv, cwd, env: { ...IN_MULTIPLEXER, ...env, ...start.env } },
    integration: { ...secrets, argv, local: { commandFile, hooksText } },
  };
}
