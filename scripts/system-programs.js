import { spawnSync } from "node:child_process";

/** The programs that tests drive, each with its Debian package. */
export const PROGRAMS = {
  autoreconf: "autoconf",
  automake: "automake",
  bwrap: "bubblewrap",
  // Debian 12's own cargo is too old for a sparse registry.
  cargo: "$(apt-cache pkgnames cargo-web | grep -x cargo-web || echo cargo)",
  cc: "build-essential",
  chromium: "chromium",
  cmake: "cmake",
  curl: "curl",
  gdb: "gdb",
  gh: "gh",
  git: "git",
  gpg: "gnupg",
  go: "golang-go",
  ip: "iproute2",
  javac: "default-jdk-headless",
  less: "less",
  make: "make",
  openssl: "openssl",
  pip: "python3-pip",
  postgres: "postgresql",
  python3: "python3",
  "redis-server": "redis-server",
  rsync: "rsync",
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

/** Tests also run programs as other users, who cannot use a copy in this user's home. */
const ON_SYSTEM_PATH = "PATH=/usr/local/bin:/usr/bin:/bin";
const PROBES = {
  cargo: `${ON_SYSTEM_PATH} command -v cargo`,
  go: `${ON_SYSTEM_PATH} command -v go`,
  javac: `${ON_SYSTEM_PATH} command -v javac`,
  pip: `${ON_SYSTEM_PATH} command -v pip3`,
  postgres: "ls /usr/lib/postgresql/*/bin/postgres",
  sshd: "test -x /usr/sbin/sshd",
  venv: `${ON_SYSTEM_PATH} python3 -c 'import ensurepip'`,
};

const POSTGRES_SETTINGS = "/etc/postgresql-common/createcluster.d";

export const isInstalled = (program) =>
  spawnSync("sh", ["-c", PROBES[program] ?? 'command -v "$1"', "sh", program]).status === 0;

export const missingPrograms = () => Object.keys(PROGRAMS).filter((program) => !isInstalled(program));

/** Debian starts a server that it installs, and again at each boot. The tests start their own, so all stay off. */
export const installCommands = (programs) =>
  [
    programs.includes("sshd") && "mkdir -p /etc/ssh && touch /etc/ssh/sshd_not_to_be_run",
    programs.includes("postgres") &&
      `mkdir -p ${POSTGRES_SETTINGS} && echo 'create_main_cluster = false' > ${POSTGRES_SETTINGS}/ptygate-tests.conf`,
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
