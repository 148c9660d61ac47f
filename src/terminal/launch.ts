import { delimiter, join, resolve } from "node:path";
import { quote } from "shell-quote";
import { GateError } from "../common/errors.js";
import { writePlain } from "../common/plain-files.js";
import { visible } from "../common/visible.js";
import type { OpenRequest } from "../policy/request.js";
import type { Program } from "../sandbox/plan.js";
import type { Zones } from "../sandbox/zones.js";
import { isUsable } from "./backends/installed.js";
import { fixedVariables, IN_MULTIPLEXER, SCRIPTS, startingVariables } from "./environment.js";
import { newNonce } from "./marks.js";
import { type Agreement, hooksScript, newAgreement, startOf } from "./shell-start.js";
import { type Dialect, dialectOf } from "./shells.js";
import type { TerminalOptions } from "./terminal.js";

export interface Integration extends Agreement {
  readonly argv: readonly string[];
  /** Absent on another host, whose files cannot be reached. */
  readonly local?: { readonly commandFile: string; readonly hooksText: string };
}

export interface Launch {
  readonly program: Program;
  readonly folder: string;
  readonly nonce: string;
  readonly isInTmux?: boolean;
  /** It is on another host, or a device. */
  readonly isFar?: boolean;
  readonly integration?: Integration;
  /** What runs in place of a shell. */
  readonly command?: string;
  readonly errorPipe?: string;
}

/** Linux refuses an argument or a variable of 128 KB. */
export const MAX_ARGUMENT_BYTES = 100_000;

const cannotOpen = (why: string, next: string): GateError =>
  new GateError("invalid", { what: "No terminal was opened.", why, next });

function findShell(name: string, cwd: string, path: string): string {
  const folders = name.includes("/") ? [cwd] : [...path.split(delimiter), "/usr/bin", "/bin"];
  // A relative folder on the PATH would let the workspace supply the shell.
  const candidates = folders.filter((folder) => folder.startsWith("/")).map((folder) => resolve(folder, name));
  const found = candidates.find((candidate) => isUsable(candidate, "isFile"));
  if (found) return found;
  throw cannotOpen(`The shell "${visible(name)}" is not installed, or cannot be run.`, "Set shell to bash, zsh or sh.");
}

function checkDirectory(cwd: string, zones: Zones | undefined): void {
  const isConcealed = zones && !zones.shows(cwd) && zones.accessAt(cwd) !== "scratch";
  if (!isConcealed && isUsable(zones?.onHost(cwd) ?? cwd, "isDirectory")) return;
  if (isUsable(cwd, "isDirectory")) {
    throw cannotOpen(`The sandbox does not show ${visible(cwd)}.`, "Give a cwd in the workspace.");
  }
  throw cannotOpen(`${visible(cwd)} is not a directory that can be entered.`, "Give a cwd that exists.");
}

export function checkTexts({ env, command }: OpenRequest): void {
  if (command?.includes("\0")) throw cannotOpen("The command has a NUL character.", "Write it as printf '\\0'.");
  for (const [name, value] of Object.entries(env)) {
    if (/^[^=\0]+$/.test(name) && !value.includes("\0") && Buffer.byteLength(value) < MAX_ARGUMENT_BYTES) continue;
    throw cannotOpen(
      `"${visible(name)}" cannot be put in the environment.`,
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

export function drivenDialectOf(shell: string): Dialect {
  const dialect = dialectOf(shell);
  if (dialect) return dialect;
  throw cannotOpen(
    `ptygate drives bash, zsh and sh, and "${visible(shell)}" is none of them.`,
    "Leave shell out and give that program as command, then type to it with terminal_send.",
  );
}

/** Makes `shell` run one command. One too long for an argument goes by way of `file`. */
export function commandArgv(shell: string, command: string, file: string, errorPipe?: string): Program["argv"] {
  const isLong = Buffer.byteLength(command) >= MAX_ARGUMENT_BYTES;
  if (isLong) writePlain(file, `${command}\n`);
  const text = isLong ? `. ${quote([file])}` : command;
  return [shell, "-c", "--", errorPipe ? `exec 2>>${quote([errorPipe])}\n${text}` : text];
}

/** Checks a request, and writes the files that its terminal starts from into `folder`. */
export function prepareLaunch(
  request: OpenRequest,
  options: TerminalOptions,
  folder: string,
  userFiles = true,
): Launch {
  const { cwd } = request;
  checkDirectory(cwd, options.supervision?.confinement?.zones);
  checkTexts(request);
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

  const agreement = newAgreement(common.nonce, folder);
  const hooksText = hooksScript(agreement, { commandFile, scripts: SCRIPTS, errorPipe, isInTmux, fixed });
  const start = startOf(dialect, { ...agreement, folder, env, reads: userFiles ? "rc" : "none" });
  writePlain(agreement.hooksFile, hooksText);
  for (const [name, lines] of Object.entries(start.files)) {
    writePlain(join(folder, name), `${lines.join("\n")}\n`);
  }
  const argv = [shell, ...start.args] as const;
  return {
    ...common,
    program: { argv, cwd, env: { ...IN_MULTIPLEXER, ...env, ...start.env } },
    integration: { ...agreement, argv, local: { commandFile, hooksText } },
  };
}
