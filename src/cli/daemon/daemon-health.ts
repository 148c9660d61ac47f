import { type ErrorCode, GateError } from "../../common/errors.js";
import { diskProblem } from "../../common/fs/disk-health.js";
import { locationsOf } from "../../common/locations.js";
import { type Problem, problem } from "../../common/problem.js";
import { DaemonHungError, recordedPid } from "../../daemon/daemon-process.js";
import type { DaemonStatus } from "../../daemon/sockets/protocol.js";
import { buildMismatch } from "./build-mismatch.js";
import { callDaemon, connectIfDaemonRuns } from "./human-client.js";
import { DaemonFilesMissing } from "./missing-files.js";

export interface DaemonHealth {
  readonly isRunning: boolean;
  readonly pid?: number;
  /** Nothing if no daemon runs, or it cannot answer. */
  readonly status?: DaemonStatus;
  readonly problems: readonly Problem[];
}

/** The other errors refuse the caller, and say nothing of the daemon. */
const DAEMON_ERROR_CODES: readonly ErrorCode[] = ["unavailable", "internal", "bad_config"];

const known = (...problems: (Problem | undefined)[]): Problem[] => problems.filter((one) => one !== undefined);

/** What `status` and `doctor` report, also of a daemon that is hung or broken, and when none runs. */
export async function daemonHealth(): Promise<DaemonHealth> {
  const ownDisk = (locations = locationsOf(process.env)): Problem | undefined =>
    locations.isService ? undefined : diskProblem(locations);
  try {
    const socket = await connectIfDaemonRuns();
    if (!socket) return { isRunning: false, problems: known(ownDisk()) };
    const status = await callDaemon(socket, { op: "status" });
    const reported = status.problems ?? known(ownDisk(socket.locations));
    const isDiagnosed = reported.some(({ name }) => name === "daemon");
    const problems = known(isDiagnosed ? undefined : buildMismatch(status, status.service), ...reported);
    return { isRunning: true, pid: status.pid, status, problems };
  } catch (error) {
    if (!(error instanceof GateError && DAEMON_ERROR_CODES.includes(error.code))) throw error;
    const isNamed = error instanceof DaemonHungError || error instanceof DaemonFilesMissing;
    const locations = isNamed ? error.locations : locationsOf(process.env);
    const pid = isNamed ? error.pid : recordedPid(locations);
    const problems = known(problem("daemon", "failed", error.message), ownDisk(locations));
    return { isRunning: isNamed || pid !== undefined, pid, problems };
  }
}
