import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, statSync, writeFileSync } from "node:fs";
import { homedir, networkInterfaces, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { quote } from "shell-quote";

export const SYSTEM_PATH = `${dirname(process.execPath)}:/usr/local/bin:/usr/bin:/bin`;

const isWithin = (path, folder) => `${path}/`.startsWith(`${folder}/`);

/** Commands that cover homes and temporary folders with empty ones from `scratch`, except for the paths in `keep`. */
function mountsOver(scratch, keep) {
  const all = [
    ...new Set(["/home", homedir(), "/var/tmp", "/tmp"].filter(existsSync).map((folder) => realpathSync(folder))),
  ];
  const covered = all.filter((folder) => folder !== "/" && !all.some((up) => up !== folder && isWithin(folder, up)));
  for (const folder of covered) {
    mkdirSync(join(scratch, folder), { recursive: true });
    chmodSync(join(scratch, folder), folder.endsWith("/tmp") ? 0o1777 : 0o755);
  }
  const kept = keep.filter((path) => covered.some((folder) => isWithin(path, folder)));
  for (const path of kept) {
    const isFolder = statSync(path).isDirectory();
    mkdirSync(join(scratch, isFolder ? path : dirname(path)), { recursive: true });
    if (!isFolder) writeFileSync(join(scratch, path), "");
  }
  // The folder that holds `scratch` is covered last.
  covered.sort((a, b) => isWithin(scratch, a) - isWithin(scratch, b));
  return [
    ...kept.map((path) => ["mount", "--rbind", path, join(scratch, path)]),
    ...covered.map((folder) => ["mount", "--rbind", join(scratch, folder), folder]),
  ];
}

/**
 * Runs a program in new network, PID and mount namespaces, with only `env`, and gives its exit code.
 * The kernel ends all that it started when it ends.
 */
export async function runIsolated(argv, { keep, env, limitMs }) {
  const scratch = realpathSync(mkdtempSync(join(tmpdir(), "ptygate-machine-")));
  const isRoot = process.getuid() === 0;
  const namespaces = ["--net", "--pid", "--mount-proc", "--kill-child"];
  if (!isRoot) namespaces.push("--map-current-user", "--keep-caps");
  const commands = [
    ["ip", "link", "set", "lo", "up"],
    ...mountsOver(scratch, keep),
    [...(isRoot ? [] : ["setpriv", "--inh-caps=-all", "--ambient-caps=-all"]), ...argv],
  ];
  // The shell stays as process 1, to reap orphans.
  const line = `${commands.map((command) => quote(command)).join(" && ")}; exit $?`;
  const machine = spawn("unshare", [...namespaces, "bash", "--norc", "-c", line], {
    cwd: "/",
    env: { PATH: `${SYSTEM_PATH}:/usr/sbin:/sbin`, ...env },
    stdio: ["ignore", "inherit", "inherit"],
    timeout: limitMs,
    killSignal: "SIGKILL",
  });
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, () => machine.kill("SIGKILL"));
  const [code] = await once(machine, "exit");
  rmSync(scratch, { recursive: true, force: true, maxRetries: 10 });
  if (code === null) console.error(`The run was interrupted, or took more than ${limitMs / 60_000} minutes.`);
  return code ?? 1;
}

export function assertIsolated() {
  const isOffline = Object.keys(networkInterfaces()).join() === "lo";
  if (!isOffline || !process.env.CLIENTS_BIN)
    throw new Error("Start this with `npm run check:clients -- --script FILE`.");
}
