import { EXIT_FAILED_CHECK } from "../../common/exit-codes.js";
import type { Locations } from "../../common/locations.js";
import { print, printJson } from "../../common/output.js";
import { printable } from "../../common/text/printable.js";
import { describeForwarding, forwardingStatus } from "../export/forwarding-status.js";

const OFF = "The audit log is not forwarded. A running daemon starts when audit.forward_url is set.";

export async function showForwarding(locations: Locations, { json }: { json?: boolean }): Promise<void> {
  const state = await forwardingStatus(locations);
  if (state?.error) process.exitCode = EXIT_FAILED_CHECK;
  if (json) printJson({ forwarding: state !== undefined, ...state });
  else print(state ? describeForwarding(state).map(printable).join("\n") : OFF);
}
