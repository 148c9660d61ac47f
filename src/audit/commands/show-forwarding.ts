import { EXIT_FAILED_CHECK } from "../../common/exit-codes.js";
import type { Locations } from "../../common/locations.js";
import { printJson, printLines } from "../../common/output.js";
import { describeForwarding, forwardingStatus } from "../export/forwarding-status.js";

const OFF = "The audit log is not forwarded. A running daemon starts when audit.forward_url is set.";

export async function showForwarding(locations: Locations, { json }: { json?: boolean }): Promise<void> {
  const status = await forwardingStatus(locations);
  if (status?.error) process.exitCode = EXIT_FAILED_CHECK;
  if (json) printJson({ forwarding: status !== undefined, ...status });
  else printLines(status ? describeForwarding(status) : [OFF]);
}
