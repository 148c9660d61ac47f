// A host of its own for tests and the benchmark: its /etc, /home, /run and /var/lib exist only in a private mount
// namespace, so the machine's users and files stay as they are. It needs root.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";

const ROOT = resolve(import.meta.dirname, "../../..");
const FIRST_ID = 61_000;
/** Where the host has Node, in `node`, and the build, in `ptygate`. */
export const INSTALLED = "/home/.installed";

export const canMakeHost = () => process.getuid() === 0 && spawnSync("unshare", ["--mount", "true"]).status === 0;

const MOUNTS = `
  mount --bind "$2" "$1/home/.installed/ptygate"
  mount --bind "$3" "$1/home/.installed/node"
  mount --rbind "$1/home" /home
  mount --bind "$1/etc" /etc
  mount --bind "$1/lib" /var/lib
  mount -t tmpfs -o mode=755 run /run
  mount -t tmpfs -o mode=1777 scratch /var/tmp
  if [ -n "$4" ]; then hostname "$4"; ip link set lo up; fi
  echo ready
  read -r _ || true`;

function addUsers(folder, users, groups) {
  const ids = new Map([...users, ...Object.keys(groups)].map((name, index) => [name, FIRST_ID + index]));
  for (const name of users) {
    const id = ids.get(name);
    appendFileSync(join(folder, "etc/passwd"), `${name}:x:${id}:${id}::/home/${name}:/bin/bash\n`);
    mkdirSync(join(folder, "home", name, "project"), { recursive: true, mode: 0o700 });
    execFileSync("chown", ["-R", `${id}:${id}`, join(folder, "home", name)]);
  }
  for (const [name, id] of ids) appendFileSync(join(folder, "etc/group"), `${name}:x:${id}:${groups[name] ?? ""}\n`);
}

/**
 * `groups` gives each group's members. Each user has a closed home with a folder `project`. `build` is the built checkout
 * to install. With a `hostname`, the host also has a network of its own, with only a loopback interface.
 */
export async function privateHost({ users, groups = {}, build = ROOT, hostname = "" }) {
  const namespaces = hostname ? ["--mount", "--uts", "--net"] : ["--mount"];
  const folder = mkdtempSync(join(tmpdir(), "ptygate-host-"));
  for (const name of ["lib", "home/.installed/ptygate", "home/.installed/node"]) {
    mkdirSync(join(folder, name), { recursive: true });
  }
  execFileSync("cp", ["-a", "/etc", join(folder, "etc")]);
  rmSync(join(folder, "etc/ptygate"), { recursive: true, force: true });
  mkdirSync(join(folder, "etc/ptygate"));
  addUsers(folder, users, groups);
  const args = [
    ...namespaces,
    "--propagation=private",
    "sh",
    "-ec",
    MOUNTS,
    "sh",
    folder,
    build,
    dirname(dirname(process.execPath)),
    hostname,
  ];
  const keeper = spawn("unshare", args, { stdio: ["pipe", "pipe", "inherit"] });
  const closed = once(keeper, "close");
  await Promise.race([once(keeper.stdout, "data"), closed.then(() => Promise.reject(new Error("the mounts failed")))]);

  /** What starts `argv` as that user, in their project. It has the network of process `networkOf`, if given. */
  function program(user, argv, env = {}, { networkOf } = {}) {
    const entered = networkOf ? ["--mount", "--uts", `--net=/proc/${networkOf}/ns/net`] : namespaces;
    const [home, cwd] = user === "root" ? ["/var/lib", "/var/lib"] : [`/home/${user}`, `/home/${user}/project`];
    const become = ["setpriv", `--reuid=${user}`, `--regid=${user}`, "--init-groups", "env", `--chdir=${cwd}`];
    return {
      command: "nsenter",
      args: [...entered, `--target=${keeper.pid}`, ...become, ...argv],
      env: { PATH: `${INSTALLED}/node/bin:/usr/local/bin:/usr/bin:/bin`, HOME: home, LANG: "C.UTF-8", ...env },
    };
  }
  const ptygate = (user, args, env) => program(user, ["node", `${INSTALLED}/ptygate/dist/cli/main.js`, ...args], env);

  return {
    pid: keeper.pid,
    program,
    ptygate,
    /** A path of this host, as the machine can reach it. */
    path: (path) => `/proc/${keeper.pid}/root${path}`,
    writePolicy: (text) => writeFileSync(join(folder, "etc/ptygate/policy.toml"), text, { mode: 0o600 }),
    /** Resolves once it listens. */
    async startService() {
      const { command, args, env } = ptygate("root", ["serve", "--system"]);
      const child = spawn(command, args, { env, stdio: ["ignore", "ignore", "pipe"] });
      const ended = once(child, "close");
      let log = "";
      await new Promise((resolve, reject) => {
        child.stderr.on("data", (chunk) => {
          log += chunk;
          if (log.includes('"msg":"listening"')) resolve();
        });
        void ended.then(() => reject(new Error(log)));
      });
      return { pid: child.pid, log: () => log, stop: (signal) => Promise.all([ended, child.kill(signal)]) };
    },
    async close() {
      keeper.stdin.end();
      await closed;
      // The mounts are not in this namespace, so this reaches nothing of the checkout.
      rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}
