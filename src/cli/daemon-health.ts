import { diskProblem } from "../common/disk.js";
import { locationsOf } from "../common/locations.js";
import { type Problem, problem } from "../common/problem.js";
import { DaemonHung } from "../daemon/daemon-process.js";
import type { Status } from "../daemon/protocol.js";
import { mismatchWith } from "./daemon-mismatch.js";
import { runningDaemon, tell } from "./human-link.js";
import { DaemonFilesMissing } from "./missing-files.js";

export interface DaemonHealth {
  readonly isRunning: boolean;
  readonly pid?: number;
  /** Nothing if no daemon runs, or it cannot answer. */
  readonly status?: Status;
  readonly problems: readonly Problem[];
}

const known = (...problems: (Problem | undefined)[]): Problem[] => problems.filter((one) => one !== undefined);

/** What `status` and `doctor` report, also of a daemon that is hung or broken, and when none runs. */
export async function daemonHealth(): Promise<DaemonHealth> {
  const ownDisk = (locations = locationsOf(process.env)): Problem | undefined =>
    locations.isService ? undefined : diskProblem(locations);
  try {
    const socket = await runningDaemon();
    if (!socket) return { isRunning: false, problems: known(ownDisk()) };
    const status = await tell(socket, { op: "status" });
    const reported = status.problems ?? known(ownDisk(socket.locations));
    const isDiagnosed = reported.some(({ name }) => name === "daemon");
    const problems = known(isDiagnosed ? undefined : mismatchWith(status, status.service), ...reported);
    return { isRunning: true, pid: status.pid, status, problems };
  } catch (error) {
    if (!(error instanceof DaemonHung || error instanceof DaemonFilesMissing)) throw error;
    const problems = known(problem("daemon", "failed", error.message), ownDisk(error.locations));
    return { isRunning: true, pid: error.pid, problems };
  }
}
