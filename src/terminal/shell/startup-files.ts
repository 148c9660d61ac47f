import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { quote } from "shell-quote";
import { IN_MULTIPLEXER, pythonStartupIn, type Variables } from "../open/environment.js";
import type { HookDialect } from "./dialects.js";
import { newNonce, openerOf } from "./marks.js";

/** What ptygate shares with the hooks of one driven shell. It is stored with a persistent terminal's pane. */
export interface HookSecrets {
  readonly nonce: string;
  /** Acknowledges a command's end. The shell discards all input before it. */
  readonly answer: string;
  /** Authenticates the marks that a program must not forge. It is in no prompt, and only briefly in a local file. */
  readonly key: string;
  /** Sourcing this file installs the hooks. */
  readonly hooksFile: string;
}

export const newHookSecrets = (nonce: string, folder: string): HookSecrets => ({
  nonce,
  answer: randomBytes(5).toString("hex"),
  key: newNonce(),
  hooksFile: join(folder, "hooks"),
});

interface HookSettings {
  /** Empty where commands are sent over the terminal itself. */
  readonly commandFile: string;
  /** The directory of the files in integration/. */
  readonly scripts: string;
  readonly errorPipe?: string;
  readonly isInTmux: boolean;
  readonly fixed: Variables;
}

/** Runs in place of a command whose file the shell cannot read. */
const UNLOADED = `echo "ptygate: nothing ran, as this terminal's files are gone. Open another terminal." >&2; (exit 126)`;

export const assignments = (variables: Variables, prefix: string): string[] =>
  Object.entries(variables).map(([name, value]) => `${prefix}${name}=${quote([value])}`);

export function hooksScript({ nonce, key, answer }: HookSecrets, options: HookSettings): string {
  const { commandFile, scripts, errorPipe, isInTmux, fixed } = options;
  const settings = {
    nonce,
    opener: openerOf(nonce, isInTmux),
    key,
    answer,
    command: commandFile,
    history: fixed.HISTFILE ?? "",
    redirect: errorPipe ? ` 2>>${quote([errorPipe])}` : "",
    draws: isInTmux ? "1" : "",
    scripts,
    unloaded: UNLOADED,
  };
  return [
    // Under `set -a` every program would inherit the secrets.
    "__ptygate_options=$-; \\set +a",
    ...assignments(settings, "__ptygate_"),
    `case \${ZSH_VERSION-} in ?*) \\typeset -g +r TMOUT PS1 PS2 ${Object.keys(fixed).join(" ")} ;; esac`,
    ...Object.entries(IN_MULTIPLEXER).map(([name, value]) => `case \${${name}-} in ${value}) \\unset ${name} ;; esac`),
    `case \${PYTHONSTARTUP-} in ''|${quote([pythonStartupIn(scripts)])}) ;; *) \\export PTYGATE_PYTHONSTARTUP="$PYTHONSTARTUP" ;; esac`,
    // The user's start-up files may name their own SSH agent, which a sandbox cannot reach.
    'case ${PTYGATE_SSH_SOCKET-} in ?*) \\export SSH_AUTH_SOCK="$PTYGATE_SSH_SOCKET" ;; esac',
    ...assignments(fixed, "\\export "),
    'case ${ZSH_VERSION+zsh}${BASH_VERSION+bash} in zsh*) \\. "$__ptygate_scripts/hooks.zsh" ;;',
    '  bash) \\. "$__ptygate_scripts/hooks.bash" ;; *) \\. "$__ptygate_scripts/hooks.sh" ;; esac',
    "case $__ptygate_options in *a*) \\set -a ;; esac\n",
  ].join("\n");
}

interface StartContext {
  readonly hooksFile: string;
  readonly folder: string;
  /** Absent on a remote host, where `exportSavingOriginals` saves `ENV` and `ZDOTDIR` instead. */
  readonly env?: Variables;
  /** Which of the user's start-up files to read: an interactive shell's, also a login shell's, or none. */
  readonly reads: "rc" | "login" | "none";
}

interface ShellStart {
  readonly args: readonly string[];
  readonly env?: Variables;
  /** The lines of each file that it needs in the terminal's directory. */
  readonly files: Readonly<Record<string, readonly string[]>>;
}

const sourceIfReadable = (word: string, dot = "."): string => `if [ -r ${word} ]; then ${dot} ${word}; fi`;

/** Sets the variables of a `ShellStart` on a remote host, and saves the account's own values for `restore`. */
export const exportSavingOriginals = (variables: Variables): string[] => [
  ...Object.keys(variables).map((name) => `export PTYGATE_${name}="\${${name}-}"`),
  ...assignments(variables, "export "),
];

function restore(name: string, env: Variables | undefined): string {
  const saved = `PTYGATE_${name}`;
  if (!env) return `if [ -n "\${${saved}-}" ]; then ${name}=$${saved}; else unset ${name}; fi; unset ${saved}`;
  return env[name] === undefined ? `unset ${name}` : `${name}=${quote([env[name]])}`;
}

/** Like a login shell, reads the first of these that exists. A typical profile then sources ~/.bashrc. */
const BASH_LOGIN = `if ${["~/.bash_profile", "~/.bash_login", "~/.profile", "~/.bashrc"]
  .map((file) => `[ -r ${file} ]; then . ${file}`)
  .join("; elif ")}; fi`;

/** The arguments and files that make a shell read the user's own start-up files, and then the hooks. */
export function shellStartOf(dialect: HookDialect, { hooksFile, folder, env, reads }: StartContext): ShellStart {
  const hooks = `\\. ${quote([hooksFile])}`;
  const read = reads === "none" ? (): string => "" : sourceIfReadable;
  const atLogin = (...lines: string[]): string[] => (reads === "login" ? lines : []);
  if (dialect === "bash") {
    const own = reads === "login" ? [read("/etc/profile"), BASH_LOGIN] : [read("~/.bashrc")];
    return { args: ["--rcfile", join(folder, "bashrc"), "-i"], files: { bashrc: [...own, hooks] } };
  }
  if (dialect === "sh") {
    // Without `command`, an error in the user's file would also end this one.
    const profiles = atLogin(read("/etc/profile", "command ."), read("~/.profile", "command ."));
    const shrc = [restore("ENV", env), ...profiles, read('"${ENV-}"', "command ."), hooks];
    return { args: ["-i"], env: { ENV: join(folder, "shrc") }, files: { shrc } };
  }
  const zshenv = [
    restore("ZDOTDIR", env),
    read('"${ZDOTDIR:-$HOME}/.zshenv"'),
    `__ptygate_zdotdir=\${ZDOTDIR-} ZDOTDIR=${quote([folder])}`,
    `if [[ ! -o rcs ]]; then ZDOTDIR=\${__ptygate_zdotdir:-$HOME}; ${hooks}; fi`,
  ];
  const zshrc = [
    "if [[ -n $__ptygate_zdotdir ]]; then ZDOTDIR=$__ptygate_zdotdir; else unset ZDOTDIR; fi",
    ...atLogin(read('"${ZDOTDIR:-$HOME}/.zprofile"')),
    read('"${ZDOTDIR:-$HOME}/.zshrc"'),
    hooks,
  ];
  return { args: [...atLogin("-l"), "-i"], env: { ZDOTDIR: folder }, files: { ".zshenv": zshenv, ".zshrc": zshrc } };
}
