import { spawnSync } from "node:child_process";

/** The programs that tests drive, each with its Debian package. */
export const PROGRAMS = {
  autoreconf: "autoconf",
  automake: "automake",
  bwrap: "bubblewrap",
  cc: "build-essential",
  chromium: "chromium",
  cmake: "cmake",
  gdb: "gdb",
  git: "git",
  ip: "iproute2",
  less: "less",
  make: "make",
  openssl: "openssl",
  python3: "python3",
  "redis-server": "redis-server",
  socat: "socat",
  sqlite3: "sqlite3",
  ssh: "openssh-client",
  sshd: "openssh-server",
  strace: "strace",
  sudo: "sudo",
  tmux: "tmux",
  top: "procps",
  venv: "python3-venv",
  vim: "vim",
  zsh: "zsh",
};

const PROBES = { sshd: "test -x /usr/sbin/sshd", venv: "PATH=/usr/local/bin:/usr/bin python3 -c 'import ensurepip'" };

export const isInstalled = (program) =>
  spawnSync("sh", ["-c", PROBES[program] ?? 'command -v "$1"', "sh", program]).status === 0;
