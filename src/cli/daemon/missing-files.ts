// A daemon of an earlier build does not notice that its package has gone. It only fails, with these messages.
import { GateError } from "../../common/errors.js";
import type { Locations } from "../../common/locations.js";
import { daemonPid } from "../../daemon/client/watchdog.js";
import { restartAdvice } from "../../daemon/daemon-process.js";

export const isAboutMissingFile = (text: string): boolean =>
  /Cannot find (module|package)|execvp\(3\) failed/.test(text) ||
  (/ENOENT/.test(text) && /\/(dist|policies)\//.test(text));

export class DaemonFilesMissing extends GateError {
  constructor(
    readonly locations: Locations,
    readonly pid: number | undefined,
    failure: string,
  ) {
    super("unavailable", {
      what: `The running daemon${pid ? ` (process ${pid})` : ""} is outdated:`,
      why: `its package was upgraded, moved or deleted after it started (${failure}).`,
      next: restartAdvice(locations),
    });
  }
}

/** The error that a daemon replied with, or `DaemonFilesMissing` if that is its cause. */
export async function explainDaemonError(error: unknown, locations: Locations): Promise<unknown> {
  const isMissing = error instanceof GateError && error.code === "internal" && isAboutMissingFile(error.message);
  return isMissing ? new DaemonFilesMissing(locations, await daemonPid(locations), error.message) : error;
}
