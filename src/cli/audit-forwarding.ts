import { Command } from "commander";
import { describeForwardState, forwardState } from "../audit/forward-state.js";
import type { Locations } from "../common/locations.js";
import { visible } from "../common/visible.js";
import { readingLog } from "./audit-source.js";
import { EXIT_FAILED_CHECK } from "./exit.js";
import { print, printJson } from "./output.js";

const OFF = "The audit log is not forwarded. A running daemon starts when audit.forward_url is set.";

export async function showForwarding(locations: Locations, { json }: { json?: boolean }): Promise<void> {
  const state = await forwardState(locations);
  if (state?.error) process.exitCode = EXIT_FAILED_CHECK;
  if (json) printJson({ forwarding: state !== undefined, ...state });
  else print(state ? describeForwardState(state).map(visible).join("\n") : OFF);
}

export const forwardingCommand = (): Command =>
  new Command("forwarding")
    .description("show how far the collector is behind, and why")
    .option("--json", "print one JSON object")
    .action((flags) => readingLog("forwarding", flags, (locations) => showForwarding(locations, flags)));
