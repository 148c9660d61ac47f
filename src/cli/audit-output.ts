import { once } from "node:events";
import { visible } from "../common/visible.js";
import { EXIT_FAILED_CHECK } from "./exit.js";

/** Waits for a slow reader, so that a long log does not pile up in memory. */
export async function write(data: string | Buffer): Promise<void> {
  if (data.length > 0 && !process.stdout.write(data)) await once(process.stdout, "drain");
}

/** The rest is still shown. */
export function onUnreadable(error: Error): void {
  process.stderr.write(`ptygate: ${visible(error.message)}\n`);
  process.exitCode = EXIT_FAILED_CHECK;
}
