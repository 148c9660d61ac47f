import { constants, openSync } from "node:fs";
import { tryOrUndefined } from "../../../common/errors.js";
import { SYSTEM_PATH } from "../../../common/locations.js";
import { runChild } from "../../../common/process/children.js";

/** Opens a PTY's slave side for `drainDescriptor`, without making it the daemon's controlling terminal. */
export const openSlave = (device: string): number | undefined =>
  tryOrUndefined(() => openSync(device, constants.O_RDONLY | constants.O_NOCTTY | constants.O_NONBLOCK));

/** Runs one of the system's own tools, and returns its output if it succeeded. */
export async function runSystemTool(name: string, args: readonly string[]): Promise<string | undefined> {
  const result = await runChild(name, args, { env: { PATH: SYSTEM_PATH, LC_ALL: "C" } }).catch(() => undefined);
  return result?.code === 0 ? result.output : undefined;
}
