import { Command } from "commander";
import { describeForwarding, forwardingStatus } from "../../audit/export/forwarding-status.js";
import type { Locations } from "../../common/locations.js";
import { printable } from "../../common/text/printable.js";
import { EXIT_FAILED_CHECK } from "../exit-codes.js";
import { print, printJson } from "../output.js";
import { withDefaultLog } from "./default-log.js";

const OFF = "The audit log is not forwarded. A running daemon starts when audit.forward_url is set.";

export async function showForwarding(locations: Locations, { json }: { json?: boolean }): Promise<void> {
  const state = await forwardingStatus(locations);
  if (state?.error) process.exitCode = EXIT_FAILED_CHECK;
  if (json) printJson({ forwarding: state !== undefined, ...state });
  else print(state ? describeForwarding(state).map(printable).join("\n") : OFF);
}

export const forwardingCommand = (): Command =>
  new Command("forwarding")
    .description("show how far the collector is behind, and why")
    .option("--json", "print one JSON object")
    .action((flags) => withDefaultLog("forwarding", flags, (locations) => showForwarding(locations, flags)));
