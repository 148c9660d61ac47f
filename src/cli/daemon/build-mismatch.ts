// How a command handles a daemon of a different build.
import { BUILD, isNewerVersion, PACKAGE_ROOT, readBuild, VERSION } from "../../common/package-info.js";
import { type Problem, problem } from "../../common/problem.js";
import { allProcesses, processArgv } from "../../common/process/procfs.js";
import { daemonPid } from "../../daemon/client/watchdog.js";
import { endProcess, restartAdvice } from "../../daemon/daemon-process.js";
import type { BuildIdentity, DaemonStatus } from "../../daemon/sockets/protocol.js";
import { type DaemonSocket, tryConnect } from "../../daemon/sockets/unix-socket.js";
import { callDaemon } from "./human-client.js";
import { DaemonFilesMissing } from "./missing-files.js";

const EXIT_WAIT_MS = 10_000;

const describeBuild = ({ version, build }: BuildIdentity): string =>
  `${version} (${build ? `build ${build}` : "an earlier build"})`;

/** The build that this process reports. It omits its version if its files have changed, as it would start another. */
export const ownIdentity = (): Partial<BuildIdentity> => ({
  build: BUILD,
  version: readBuild() === BUILD ? VERSION : undefined,
});

/** Only an older daemon is a failure: two installations that are in use side by side share one. */
export function buildMismatch(
  daemon: BuildIdentity & Partial<Pick<DaemonStatus, "pid" | "installation">>,
  isService: boolean | undefined,
): Problem | undefined {
  if (daemon.build === BUILD && daemon.version === VERSION) return undefined;
  if (daemon.build && daemon.build !== BUILD && daemon.build === readBuild()) {
    return problem("daemon", "warning", "ptygate was upgraded after this client started. Restart it when convenient.");
  }
  const isOlder = !daemon.build || isNewerVersion(VERSION, daemon.version);
  const who = `The running ${isService ? "service" : "daemon"}${daemon.pid ? ` (process ${daemon.pid})` : ""}`;
  const where = daemon.installation ? ` in ${daemon.installation}` : "";
  return problem(
    "daemon",
    isOlder && !isService ? "failed" : "warning",
    `${who} is ${isOlder ? "outdated" : "of another build"}: it is ptygate ${describeBuild(daemon)}${where},`,
    `and this is ${describeBuild({ version: VERSION, build: BUILD })} in ${PACKAGE_ROOT}.`,
    restartAdvice({ isService: isService || undefined }),
    ...(isOlder && !isService ? ["A new client also replaces it once it has no terminal or request."] : []),
  );
}

/**
 * An outdated, idle daemon exits by itself. One too old to report its build does not, so it is stopped from here.
 * Resolves to whether it has exited.
 */
export async function stopLegacyDaemonIfIdle({ locations }: DaemonSocket): Promise<boolean> {
  if (locations.isService || !ownIdentity().version) return false;
  const [pid, socket] = await Promise.all([daemonPid(locations), tryConnect(locations, "human")]);
  if (!socket) return true;
  const isIdle = await callDaemon(socket, { op: "status" }).then(
    (status) => !status.build && !status.http && status.terminals + status.pending_approvals === 0,
    // Once its package has gone it answers no human, so no request that waits there could be approved.
    (error) => error instanceof DaemonFilesMissing,
  );
  if (!isIdle || !pid || processArgv(pid).includes("serve")) return false;
  // Its children are terminals and upstream servers.
  return !allProcesses().some(({ parent }) => parent === pid) && endProcess(pid, "SIGTERM", EXIT_WAIT_MS);
}
