import { join } from "node:path";
import { builtFile } from "../../common/package-info.js";

export const SCRIPTS: string = builtFile("terminal/integration");
export const pythonStartupIn = (scripts: string): string => join(scripts, "python-startup.py");
const PYTHON_STARTUP = pythonStartupIn(SCRIPTS);

const PAGERS = ["PAGER", "GIT_PAGER", "MANPAGER", "SYSTEMD_PAGER", "GH_PAGER", "AWS_PAGER", "PSQL_PAGER", "BAT_PAGER"];

/** In a terminal's folder, the one part that its programs may write. */
export const HISTORIES = "histories";

const HISTORY_FILES = [
  "HISTFILE",
  "PYTHON_HISTORY",
  "DENO_REPL_HISTORY",
  "PSQL_HISTORY",
  "MYSQL_HISTFILE",
  "MARIADB_HISTFILE",
  "SQLITE_HISTORY",
  "DUCKDB_HISTORY",
  "REDISCLI_HISTFILE",
  "VALKEYCLI_HISTFILE",
  "LESSHISTFILE",
  "GDBHISTFILE",
  "R_HISTFILE",
  "JULIA_HISTORY",
];

/** These describe the terminal that the MCP client runs in, not this one. */
const OUTER_TERMINAL =
  /^(?:COLUMNS|LINES|TERMCAP|TMUX|TMUX_PANE|STY|WINDOW|WINDOWID|TERM_PROGRAM\w*|TERM_SESSION_ID|PTYGATE_TREE)$/;

/** No tmux server can be at this path, and tmux prints the path when it fails. */
export const NO_TMUX_SOCKET = "/dev/null/ptygate";

/**
 * Set while start-up files are read. Many start a multiplexer unless they are in one, and would attach the agent to the
 * user's own session.
 */
export const IN_MULTIPLEXER: Variables = { TMUX: `${NO_TMUX_SOCKET},0,0`, STY: "ptygate", ZELLIJ: "ptygate" };

export type Variables = Readonly<Record<string, string>>;

/** The variables that override the user's start-up files. Only the request can turn a pager back on. */
export function fixedVariables(
  id: string,
  folder: string,
  requested: Variables,
  scripts: string = SCRIPTS,
): Record<string, string> {
  return {
    ...Object.fromEntries(PAGERS.map((name) => [name, requested[name] ?? requested.PAGER ?? "cat"])),
    // Real files, since some programs replace their history by renaming, which as root would replace /dev/null.
    ...Object.fromEntries(HISTORY_FILES.map((name) => [name, join(folder, HISTORIES, name.toLowerCase())])),
    NODE_REPL_HISTORY: "",
    PYTHONSTARTUP: pythonStartupIn(scripts),
    PTYGATE_TERMINAL: id,
  };
}

export function startingVariables(client: Variables, requested: Variables): Record<string, string> {
  const inherited = Object.entries(client).filter(([name]) => !OUTER_TERMINAL.test(name));
  const env: Record<string, string> = { ...Object.fromEntries(inherited), TERM: "xterm-256color", ...requested };
  // Many clients pass no locale, and line editors would then treat each byte of a UTF-8 character as a key.
  if (!env.LANG && !env.LC_ALL && !env.LC_CTYPE) env.LC_CTYPE = process.platform === "darwin" ? "UTF-8" : "C.UTF-8";
  if (env.PYTHONSTARTUP && env.PYTHONSTARTUP !== PYTHON_STARTUP) env.PTYGATE_PYTHONSTARTUP = env.PYTHONSTARTUP;
  return env;
}
