import { randomBytes } from "node:crypto";
import { accessSync, constants, statSync, writeFileSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { quote } from "shell-quote";
import { GateError } from "../common/errors.js";
import { visible } from "../common/visible.js";
import type { OpenRequest } from "../policy/request.js";
import type { Program } from "../sandbox/plan.js";
import type { Zones } from "../sandbox/zones.js";
import { fixedVariables, IN_MULTIPLEXER, PYTHON_STARTUP, SCRIPTS, startingVariables } from "./environment.js";
import { type Dialect, dialectOf } from "./shells.js";
import type { TerminalOptions } from "./terminal.js";

/** What ptygate and the hooks of one driven shell have agreed on. */
export interface Integration {
  /** The word that makes the shell discard no further input. */
  readonly answer: string;
  /** Starts the marks that a program must not be able to print. No prompt holds it, and no file for long. */
  readonly key: string;
  readonly commandFile: string;
  /** Read by a shell, it installs the hooks. */
  readonly hooksFile: string;
  readonly argv: readonly string[];
}

export interface Launch {
  readonly program: Program;
  readonly folder: string;
  readonly nonce: string;
  readonly integration?: Integration;
  /** What runs in place of a shell. */
  readonly command?: string;
  readonly errorPipe?: string;
}

/** Linux refuses an argument or a variable of 128 KB. */
const MAX_ARGUMENT_BYTES = 100_000;

/** Runs in place of a command whose file the shell cannot read. */
const UNLOADED = `echo "ptygate: nothing ran, as this terminal's files are gone. Open another terminal." >&2; (exit 126)`;

const cannotOpen = (why: string, next: string): GateError =>
  new GateError("invalid", { what: "No terminal was opened.", why, next });

function isUsable(path: string, kind: "isFile" | "isDirectory"): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path)[kind]();
  } catch {
    return false;
  }
}

function findShell(name: string, cwd: string, path: string): string {
  const folders = name.includes("/") ? [cwd] : [...path.split(delimiter), "/usr/bin", "/bin"];
  // A relative folder on the PATH would let the workspace supply the shell.
  const candidates = folders.filter((folder) => folder.startsWith("/")).map((folder) => resolve(folder, name));
  const found = candidates.find((candidate) => isUsable(candidate, "isFile"));
  if (found) return found;
  throw cannotOpen(`The shell "${visible(name)}" is not installed, or cannot be run.`, "Set shell to bash, zsh or sh.");
}

function check({ cwd, env, command }: OpenRequest, zones: Zones | undefined): void {
  const isConcealed = zones && !zones.shows(cwd) && zones.accessAt(cwd) !== "scratch";
  if (isConcealed || !isUsable(zones?.onHost(cwd) ?? cwd, "isDirectory")) {
    if (isUsable(cwd, "isDirectory")) {
      throw cannotOpen(`The sandbox does not show ${visible(cwd)}.`, "Give a cwd in the workspace.");
    }
    throw cannotOpen(`${visible(cwd)} is not a directory that can be entered.`, "Give a cwd that exists.");
  }
  if (command?.includes("\0")) throw cannotOpen("The command has a NUL character.", "Write it as printf '\\0'.");
  for (const [name, value] of Object.entries(env)) {
    if (/^[^=\0]+$/.test(name) && !value.includes("\0") && Buffer.byteLength(value) < MAX_ARGUMENT_BYTES) continue;
    throw cannotOpen(
      `"${visible(name)}" cannot be put in the environment.`,
      `Use a name without "=", and a value under ${MAX_ARGUMENT_BYTES} bytes without NUL.`,
    );
  }
}

const assignments = (variables: Record<string, string>, prefix: string): string[] =>
  Object.entries(variables).map(([name, value]) => `${prefix}${name}=${quote([value])}`);

function hooksScript(settings: Record<string, string>, fixed: Record<string, string>): string {
  return [
    // Under `set -a` every program would inherit the secrets.
    "__ptygate_options=$-; \\set +a",
    ...assignments(settings, "__ptygate_"),
    `case \${ZSH_VERSION-} in ?*) \\typeset -g +r TMOUT PS1 PS2 ${Object.keys(fixed).join(" ")} ;; esac`,
    ...Object.entries(IN_MULTIPLEXER).map(([name, value]) => `case \${${name}-} in ${value}) \\unset ${name} ;; esac`),
    `case \${PYTHONSTARTUP-} in ''|${quote([PYTHON_STARTUP])}) ;; *) \\export PTYGATE_PYTHONSTARTUP="$PYTHONSTARTUP" ;; esac`,
    ...assignments(fixed, "\\export "),
    'case ${ZSH_VERSION+zsh}${BASH_VERSION+bash} in zsh*) \\. "$__ptygate_scripts/hooks.zsh" ;;',
    '  bash) \\. "$__ptygate_scripts/hooks.bash" ;; *) \\. "$__ptygate_scripts/hooks.sh" ;; esac',
    "case $__ptygate_options in *a*) \\set -a ;; esac",
  ].join("\n");
}

type Start = (
  write: (name: string, ...lines: string[]) => string,
  context: { hooks: string; folder: string; env: Record<string, string>; read: typeof readIfThere },
) => { args: string[]; env?: Record<string, string> };

const readIfThere = (word: string, dot = "."): string => `if [ -r ${word} ]; then ${dot} ${word}; fi`;
const restore = (name: string, value: string | undefined): string =>
  value === undefined ? `unset ${name}` : `${name}=${quote([value])}`;

/** How each shell is made to read the user's own start-up files, and then the hooks. */
const STARTS: Readonly<Record<Dialect, Start>> = {
  bash: (write, { hooks, read }) => ({ args: ["--rcfile", write("bashrc", read("~/.bashrc"), hooks), "-i"] }),
  zsh: (write, { hooks, folder, env, read }) => {
    write(
      ".zshenv",
      restore("ZDOTDIR", env.ZDOTDIR),
      read('"${ZDOTDIR:-$HOME}/.zshenv"'),
      `__ptygate_zdotdir=\${ZDOTDIR-} ZDOTDIR=${quote([folder])}`,
      `if [[ ! -o rcs ]]; then ZDOTDIR=\${__ptygate_zdotdir:-$HOME}; ${hooks}; fi`,
    );
    write(
      ".zshrc",
      "if [[ -n $__ptygate_zdotdir ]]; then ZDOTDIR=$__ptygate_zdotdir; else unset ZDOTDIR; fi",
      read('"${ZDOTDIR:-$HOME}/.zshrc"'),
      hooks,
    );
    return { args: ["-i"], env: { ZDOTDIR: folder } };
  },
  sh: (write, { hooks, env, read }) => ({
    args: ["-i"],
    // Without `command`, an error in the user's file would also end this one.
    env: { ENV: write("shrc", restore("ENV", env.ENV), read('"${ENV-}"', "command ."), hooks) },
  }),
};

/** Makes `shell` run one command. One too long for an argument goes by way of `file`. */
export function commandArgv(shell: string, command: string, file: string, errorPipe?: string): Program["argv"] {
  const isLong = Buffer.byteLength(command) >= MAX_ARGUMENT_BYTES;
  if (isLong) writeFileSync(file, `${command}\n`, { mode: 0o600 });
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
  check(request, options.supervision?.confinement?.zones);
  const { cwd } = request;
  const named = request.command?.trim() ?? "";
  const command = /^[\w./+-]+$/.test(named) && dialectOf(named) ? undefined : request.command;
  const shellName = command === undefined ? named || request.shell : request.shell;
  const dialect = dialectOf(shellName);
  if (!dialect) {
    throw cannotOpen(
      `ptygate drives bash, zsh and sh, and "${visible(shellName)}" is none of them.`,
      "Leave shell out and give that program as command, then type to it with terminal_send.",
    );
  }
  const shell = findShell(shellName, cwd, options.env.PATH ?? "");
  const fixed = fixedVariables(options.id, folder, request.env);
  const env = { ...startingVariables(options.env, request.env), ...fixed, PWD: cwd };
  const errorPipe = options.separateStreams ? join(folder, "stderr") : undefined;
  const redirect = errorPipe ? ` 2>>${quote([errorPipe])}` : "";
  // Capitals survive every output setting of a terminal.
  const nonce = randomBytes(8).toString("hex").toUpperCase();
  const write = (name: string, ...lines: string[]): string => {
    writeFileSync(join(folder, name), `${lines.join("\n")}\n`, { mode: 0o600 });
    return join(folder, name);
  };

  if (command !== undefined) {
    const argv = commandArgv(shell, command, join(folder, "command"), errorPipe);
    return { program: { argv, cwd, env }, folder, nonce, command, errorPipe };
  }
  const answer = randomBytes(5).toString("hex");
  const key = randomBytes(8).toString("hex").toUpperCase();
  const commandFile = join(folder, "command");
  const history = fixed.HISTFILE ?? "";
  const settings = {
    nonce,
    key,
    answer,
    command: commandFile,
    history,
    redirect,
    scripts: SCRIPTS,
    unloaded: UNLOADED,
  };
  const hooksFile = write("hooks", hooksScript(settings, fixed));
  const read = userFiles ? readIfThere : () => "";
  const start = STARTS[dialect](write, { hooks: `\\. ${quote([hooksFile])}`, folder, env, read });
  const argv = [shell, ...start.args] as const;
  return {
    program: { argv, cwd, env: { ...IN_MULTIPLEXER, ...env, ...start.env } },
    folder,
    nonce,
    integration: { answer, key, commandFile, hooksFile, argv },
    errorPipe,
  };
}
