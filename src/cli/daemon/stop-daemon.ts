import { GateError } from "../../common/errors.js";
import { print } from "../../common/output.js";
import { plural } from "../../common/text/format.js";
import { DaemonHungError, endProcess, isSuspended } from "../../daemon/daemon-process.js";
import type { DaemonSocket } from "../../daemon/sockets/unix-socket.js";
import { callDaemon, connectIfDaemonRuns } from "./human-client.js";
import { DaemonFilesMissing } from "./missing-files.js";

export const NO_DAEMON = "No daemon is running. One starts with the first client.";

const EXIT_MS = 5000;

async function askToStop(daemon: DaemonSocket): Promise<void> {
  const gone = new Promise((resolve) => daemon.once("close", resolve));
  const { pid, terminals, lasting_terminals: persistent = 0 } = await callDaemon(daemon, { op: "stop" });
  await gone;
  if (daemon.errored instanceof DaemonHungError) throw daemon.errored;
  print(`Stopped the daemon (process ${pid}) and closed ${plural(terminals - persistent, "terminal")}.`);
  const next = "`ptygate ls` and `ptygate kill` start a new daemon, which adopts them.";
  if (persistent > 0) print(`It left ${plural(persistent, "terminal")} running in tmux. ${next}`);
}

/** SIGTERM lets it finish its log, but a blocked event loop never handles that. */
async function stopBySignal(pid: number, isBlocked: boolean): Promise<string> {
  if (!isBlocked && (await endProcess(pid, "SIGTERM", EXIT_MS))) return "SIGTERM";
  if (await endProcess(pid, "SIGKILL", EXIT_MS)) return "SIGKILL";
  throw new GateError("unavailable", {
    what: `The daemon (process ${pid}) is not responding, and SIGKILL has not ended it.`,
    next: `It may be waiting for a disk or a network file system. \`ps -o stat,wchan -p ${pid}\` shows which.`,
  });
}

export async function stopDaemon(): Promise<void> {
  try {
    const daemon = await connectIfDaemonRuns();
    await (daemon ? askToStop(daemon) : print(NO_DAEMON));
  } catch (error) {
    const isHung = error instanceof DaemonHungError;
    if (!isHung && !(error instanceof DaemonFilesMissing)) throw error;
    // Only its operator may stop a service, and only a human may stop a daemon.
    if (error.locations.isService || process.env.PTYGATE_TERMINAL) throw error;
    const { pid } = error;
    if (!pid) {
      const next =
        "Its pid is not visible from here. Find it with `pgrep -f daemon/main.js`, and end it with `kill -9`.";
      throw new GateError("unavailable", { what: "The daemon cannot be asked to stop.", next });
    }
    const why = isHung ? "was not responding, and the wait timed out" : "had lost its package, and could not answer";
    const signal = await stopBySignal(pid, isHung && !isSuspended(pid));
    print(`The daemon (process ${pid}) ${why}. Stopped it with ${signal}, and its terminals that were not in tmux.`);
  }
}
