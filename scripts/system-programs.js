import { spawnSync } from "node:child_process";

/** The programs that tests drive, each with its Debian package. */
export const PROGRAMS = {
  autoreconf: "autoconf",
  automake: "automake",
  bwrap: "bubblewrap",
  cc: "build-essential",
  chromium: "chromium",
  cmake: "cmake",
  curl: "curl",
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

export const missingPrograms = () => Object.keys(PROGRAMS).filter((program) => !isInstalled(program));

/** Debian starts a server that it installs, and again at each boot. The tests start their own, so both stay off. */
export const installCommands = (programs) =>
  [
    programs.includes("sshd") && "mkdir -p /etc/ssh && touch /etc/ssh/sshd_not_to_be_run",
    "apt-get update -qq",
    `apt-get install -y -qq --no-install-recommends ${programs.map((program) => PROGRAMS[program]).join(" ")}`,
    programs.includes("redis-server") && "update-rc.d redis-server disable; service redis-server stop",
  ].filter(Boolean);

export function installMissingPrograms() {
  const missing = missingPrograms();
  if (missing.length === 0 || process.getuid() !== 0 || !isInstalled("apt-get")) return;
  const options = { shell: true, stdio: ["ignore", 2, 2], env: { ...process.env, DEBIAN_FRONTEND: "noninteractive" } };
  for (const command of installCommands(missing)) spawnSync(command, options);
}
