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
  /** Undefined if no daemon runs, or it cannot answer. */
  readonly status?: DaemonStatus;
  readonly problems: readonly Problem[];
}

/** Other codes mean that the caller was refused, and say nothing about the daemon's health. */
const DAEMON_ERROR_CODES: readonly ErrorCode[] = ["unavailable", "internal", "bad_config"];

const defined = (...problems: (Problem | undefined)[]): Problem[] => problems.filter((one) => one !== undefined);

/** What `status` and `doctor` report, including for a hung or broken daemon, and when none runs. */
export async function daemonHealth(): Promise<DaemonHealth> {
  const localDiskProblem = (locations = locationsOf(process.env)): Problem | undefined =>
    locations.isService ? undefined : diskProblem(locations);
  try {
    const socket = await connectIfDaemonRuns();
    if (!socket) return { isRunning: false, problems: defined(localDiskProblem()) };
    const status = await callDaemon(socket, { op: "status" });
    const reported = status.problems ?? defined(localDiskProblem(socket.locations));
    const isDiagnosed = reported.some(({ name }) => name === "daemon");
    const problems = defined(isDiagnosed ? undefined : buildMismatch(status, status.service), ...reported);
    return { isRunning: true, pid: status.pid, status, problems };
  } catch (error) {
    if (!(error instanceof GateError && DAEMON_ERROR_CODES.includes(error.code))) throw error;
    const identifiesDaemon = error instanceof DaemonHungError || error instanceof DaemonFilesMissing;
    const locations = identifiesDaemon ? error.locations : locationsOf(process.env);
    const pid = identifiesDaemon ? error.pid : recordedPid(locations);
    const problems = defined(problem("daemon", "failed", error.message), localDiskProblem(locations));
    return { isRunning: identifiesDaemon || pid !== undefined, pid, problems };
  }
}
