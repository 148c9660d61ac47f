// The files and script that start a remote shell. All of it is sent over the connection, and needs nothing there but sh.
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { quote } from "shell-quote";
import type { OpenRequest } from "../../policy/request.js";
import { runnerLines } from "../backends/exit-mark.js";
import { newNonce } from "../shell/marks.js";
import {
  assignments,
  exportSavingOriginals,
  hooksScript,
  newHookSecrets,
  shellStartOf,
} from "../shell/startup-files.js";
import type { TerminalOptions } from "../terminal-types.js";
import { fixedVariables, HISTORIES, IN_MULTIPLEXER, SCRIPTS } from "./environment.js";
import { checkCommandAndEnv, drivenDialectOf, type Launch, MAX_ARGUMENT_BYTES, shellAndCommandOf } from "./launch.js";

export interface RemoteLaunch {
  readonly launch: Launch;
  readonly exitNonce: string;
  /** Lines of sh that create the files. They call `fail` with a key of `SCRIPT_ERRORS` if they cannot. */
  readonly setUp: readonly string[];
  /** The one of those files that starts the terminal. */
  readonly startFile: string;
}

const SHIPPED = ["hooks.bash", "hooks.sh", "hooks.zsh", "python-startup.py"];

/** Unlike the library's quoting, this is parsed alike by every shell, also around `!`. */
const literal = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;

/** The account's own shell if it can be driven. */
const CHOOSE_SHELL =
  "case ${SHELL##*/} in bash|zsh) shell=$SHELL ;; *) shell=$(command -v bash || command -v sh) ;; esac";

/** A hangup reaches only the session's leader, and a program may ignore it. So a watcher ends the rest. */
const cleanupWatcher = (folder: string): string =>
  [
    "( ( trap '' HUP INT QUIT TSTP TERM USR1 USR2",
    "while [ -t 3 ] && kill -0 $$; do sleep 1; done",
    `pkill -HUP -s $$; pkill -TERM -s $$; pkill -CONT -s $$; sleep 1; rm -rf ${folder}; pkill -KILL -s $$`,
    ") & ) 3<&0 </dev/null >/dev/null 2>&1",
  ].join("\n");

const directoryWord = (cwd: string): string =>
  /^~(?:\/|$)/.test(cwd) ? `"$HOME"${literal(cwd.slice(1))}` : literal(cwd.startsWith("/") ? cwd : `./${cwd}`);

export function prepareRemoteLaunch(
  request: OpenRequest,
  options: TerminalOptions,
  localFolder: string,
  userFiles: boolean,
): RemoteLaunch {
  checkCommandAndEnv(request);
  const { shell, command } = shellAndCommandOf(request);
  if (shell) drivenDialectOf(shell);
  // The name cannot be guessed, and mkdir fails if it exists.
  const folder = `/tmp/ptygate-${randomBytes(8).toString("hex")}`;
  const isInTmux = options.ssh?.persistent !== undefined;
  const secrets = newHookSecrets(newNonce(), folder);
  const exitNonce = newNonce();
  const fixed = fixedVariables(options.id, folder, request.env, folder);
  const files: Record<string, string> = {
    "python-startup.py": readFileSync(join(SCRIPTS, "python-startup.py"), "utf8"),
  };
  let choice: string[];
  if (command === undefined) {
    for (const name of SHIPPED) files[name] = readFileSync(join(SCRIPTS, name), "utf8");
    files.hooks = hooksScript(secrets, { commandFile: "", scripts: folder, isInTmux, fixed });
    const cases = (["bash", "zsh", "sh"] as const).map((dialect) => {
      const start = shellStartOf(dialect, { ...secrets, folder, reads: userFiles ? "login" : "none" });
      for (const [name, lines] of Object.entries(start.files)) files[name] = `${lines.join("\n")}\n`;
      const steps = [...exportSavingOriginals(start.env ?? {}), `set -- "$1" ${quote([...start.args])}`];
      return `${dialect === "sh" ? "" : dialect}*) ${steps.join("; ")} ;;`;
    });
    choice = [...assignments(IN_MULTIPLEXER, "export "), "case ${1##*/} in", ...cases, "esac"];
  } else {
    const isLong = Buffer.byteLength(command) >= MAX_ARGUMENT_BYTES;
    if (isLong) files.command = `${command}\n`;
    choice = [`set -- "$1" -c -- ${literal(isLong ? `. ${folder}/command` : command)}`];
  }
  const variables = Object.entries({ TERM: "xterm-256color", ...request.env, ...fixed });
  files.start = [
    cleanupWatcher(folder),
    `cd "$(cat ${folder}/directory)"; unset TMUX TMUX_PANE; set -- "$(cat ${folder}/shell)"`,
    'case ${LANG-}${LC_ALL-}${LC_CTYPE-} in "") export LC_CTYPE=C.UTF-8 ;; esac',
    'case ${PYTHONSTARTUP-} in ?*) export PTYGATE_PYTHONSTARTUP="$PYTHONSTARTUP" ;; esac',
    ...variables.map(([name, value]) => `export ${literal(`${name}=${value}`)}`),
    ...choice,
    // This script contains the request's variables.
    'rm -f "$0"',
    ...runnerLines(exitNonce, isInTmux),
    "",
  ].join("\n");

  const setUp = [
    shell ? `shell=$(command -v ${literal(shell)}) || fail shell` : CHOOSE_SHELL,
    `{ cd; cd ${directoryWord(request.cwd)}; } 2>/dev/null || fail directory`,
    `mkdir -m 700 ${folder} ${folder}/${HISTORIES} || fail folder`,
    `pwd >${folder}/directory; printf %s "$shell" >${folder}/shell`,
    ...Object.entries(files).map(([name, text]) => `printf %s ${literal(text)} >${folder}/${name} || fail folder`),
  ];
  const launch: Launch = {
    program: { argv: ["ssh"], cwd: request.cwd, env: {} },
    folder: localFolder,
    nonce: secrets.nonce,
    isInTmux,
    isRemote: true,
    command,
    integration: command === undefined ? { ...secrets, argv: [] } : undefined,
  };
  return { launch, exitNonce, setUp, startFile: `${folder}/start` };
}
