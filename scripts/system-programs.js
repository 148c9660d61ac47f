import { spawnSync } from "node:child_process";

/** The programs that tests drive, each with its Debian package. */
export const PROGRAMS = {
  git: "git",
  gdb: "gdb",
  less: "less",
  python3: "python3",
  sqlite3: "sqlite3",
  top: "procps",
  vim: "vim",
  zsh: "zsh",
};

export const isInstalled = (program) => spawnSync("sh", ["-c", 'command -v "$1"', "sh", program]).status === 0;
