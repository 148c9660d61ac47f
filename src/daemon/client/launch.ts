import { spawn } from "node:child_process";
import { closeSync, existsSync, openSync, renameSync, statSync } from "node:fs";
import { join } from "node:path";
import { GateError, messageOf } from "../../common/errors.js";
import { explainDiskError } from "../../common/fs/disk-health.js";
import { makePrivateDirectory } from "../../common/fs/private-files.js";
import { firstLine } from "../../common/line-reader.js";
import { type Environment, homeOf, type Locations, locationsOf, SYSTEM_PATH } from "../../common/locations.js";
import { builtFile } from "../../common/package-info.js";
import { PRIVATE_DEBUGGER_FLAG } from "../../common/process/debugger.js";
import { DaemonHungError, isSuspended, recordedPid } from "../daemon-process.js";
import { readReply } from "../sockets/protocol.js";
import { type DaemonSocket, type SocketName, tryConnect, tryConnectService } from "../sockets/unix-socket.js";

export const DAEMON_WIDE_VARIABLE =
  /^PTYGATE_(?:(?:CONSOLE|HTTP|SCRATCH|AUDIT_(?:ROTATE|RETAIN|FORWARD))_\w+|LIMITS_REDIS|APPROVAL_(?:WEBHOOK|DESKTOP))$/;

const MAX_LOG_BYTES = 5 * 1024 * 1024;
const START_TIMEOUT_MS = 30_000;

export const daemonLogFile = (locations: Locations): string => join(locations.state, "daemon.log");

function openLog(locations: Locations): number {
  makePrivateDirectory(locations.state);
  const file = daemonLogFile(locations);
  if ((statSync(file, { throwIfNoEntry: false })?.size ?? 0) > MAX_LOG_BYTES) renameSync(file, `${file}.1`);
  return openSync(file, "a", 0o600);
}

/** Throws for an invalid variable: a daemon keeps its environment for life, so its settings would never load. */
async function daemonWideVariables(env: Environment): Promise<Environment> {
  const variables = Object.fromEntries(Object.entries(env).filter(([name]) => DAEMON_WIDE_VARIABLE.test(name)));
  if (Object.keys(variables).length === 0) return variables;
  // Imported lazily, since every client loads this file and the policy's schema is slow to load.
  const { variableStatements } = await import("../../policy/load/variable-statements.js");
  variableStatements({ ...variables, HOME: homeOf(env) });
  return variables;
}

export function startFailure(error: unknown, locations: Locations): GateError {
  if (error instanceof GateError && error.code !== "internal") return error;
  const unknown = { why: `${messageOf(error)}.`, next: "`ptygate doctor` says what to fix." };
  const what = "The ptygate daemon did not start:";
  return new GateError("unavailable", { what, ...(explainDiskError(error, locations.state) ?? unknown) });
}

/** A relay lives as long as its client, and so may outlive the files that it was started from. */
function assertInstalled(main: string): void {
  const missing = [main, process.execPath].find((file) => !existsSync(file));
  if (!missing) return;
  throw new GateError("unavailable", {
    what: "No ptygate daemon can be started:",
    why: `${missing} was moved or deleted after this client started.`,
    next: "Once ptygate is installed, restart the MCP client. If the path has changed, run `ptygate setup` first.",
  });
}

/** Resolves once a daemon is listening: the one started here, or one that another client started first. */
async function launch(env: Environment, locations: Locations): Promise<void> {
  const { PTYGATE_HOME, XDG_CONFIG_HOME, XDG_STATE_HOME } = env;
  const main = builtFile("daemon/main.js");
  assertInstalled(main);
  // A suspended daemon that is not listening still owns the lock that a new one would wait for.
  const earlier = recordedPid(locations);
  if (isSuspended(earlier)) throw new DaemonHungError(locations, earlier);
  const settings = await daemonWideVariables(env);
  const log = openLog(locations);
  const daemon = spawn(process.execPath, [PRIVATE_DEBUGGER_FLAG, main], {
    cwd: "/",
    detached: true,
    stdio: ["ignore", "pipe", log],
    // No other variable is passed on, so that one client's secrets never reach another's shell.
    env: {
      ...settings,
      PATH: SYSTEM_PATH,
      HOME: homeOf(env),
      PTYGATE_HOME: PTYGATE_HOME && locations.state,
      XDG_CONFIG_HOME: XDG_CONFIG_HOME && join(locations.config, ".."),
      XDG_STATE_HOME: XDG_STATE_HOME && join(locations.state, ".."),
    },
  });
  closeSync(log);
  const ended = new Promise((resolve) => daemon.once("exit", resolve).once("error", resolve));
  const timer = setTimeout(() => daemon.kill("SIGKILL"), START_TIMEOUT_MS);
  try {
    const line = await new Promise<string | undefined>((resolve, reject) => {
      daemon.once("error", reject);
      if (daemon.stdout) firstLine(daemon.stdout).then(resolve, reject);
    });
    if (daemon.killed && earlier && earlier === recordedPid(locations)) throw new DaemonHungError(locations, earlier);
    if (line === undefined) throw new Error(`it ended before it was ready, and its log is ${daemonLogFile(locations)}`);
    readReply(line);
  } catch (error) {
    // The daemon reports a failure before it exits. Until then its open files prevent remounting or freeing the disk.
    await ended;
    throw error;
  } finally {
    clearTimeout(timer);
    daemon.stdout?.destroy();
    daemon.unref();
  }
}

let hasConnectedToService = false;

/** Connects to the host's service or, if there is none, to the user's daemon, which it starts if necessary. */
export async function connectOrStart(env: Environment, name: SocketName): Promise<DaemonSocket> {
  const service = await tryConnectService(name);
  hasConnectedToService ||= service !== undefined;
  if (service) return service;
  // Otherwise a service restart would move its agents to a per-user daemon, with another log and self-approval.
  if (hasConnectedToService) {
    throw new GateError("unavailable", {
      what: "This host's service is not running.",
      next: "Try again, or tell its operator.",
    });
  }
  const locations = locationsOf(env);
  try {
    const running = await tryConnect(locations, name);
    if (running) return running;
    await launch(env, locations);
    const started = await tryConnect(locations, name);
    if (started) return started;
    throw new Error("it stopped again at once");
  } catch (error) {
    throw startFailure(error, locations);
  }
}
