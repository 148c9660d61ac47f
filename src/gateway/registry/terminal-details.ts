import type { Terminal } from "../../terminal/terminal.js";
import type { ExitReason } from "./exit-tracker.js";
import type { ManagedTerminal } from "./managed-terminal.js";
import type { OpenOptions } from "./open-options.js";
import { listingWithoutCwd, type TerminalListing } from "./terminal-listing.js";

/** A terminal's state, without its output, for a toolset to build its own results from. */
export interface TerminalDetails extends Omit<TerminalListing, "cwd"> {
  cwd(): string | undefined;
  readonly options: OpenOptions;
  readonly is_alive: boolean;
  readonly last_command?: string;
  readonly exit_reason?: ExitReason;
  readonly typed_bytes: number;
  readonly streams: Terminal["streams"];
}

export function detailsOf(managed: ManagedTerminal, mask: (text: string) => string): TerminalDetails {
  const { terminal, spec, ownership, input, exit } = managed;
  const { lastCommand, streams } = terminal;
  const listing = listingWithoutCwd(managed, mask);
  return {
    ...listing,
    cwd: () => mask(terminal.cwd) || undefined,
    // Most calls need neither, and masking is the costly part.
    get options() {
      const { command, cwd } = spec.options;
      return { ...spec.options, label: ownership.label, command: command && mask(command), cwd: cwd && mask(cwd) };
    },
    get last_command() {
      return lastCommand && mask(lastCommand);
    },
    is_alive: terminal.state !== "exited" || managed.isLost,
    exit_reason: listing.exit_code === undefined ? undefined : exit.reasonFor(listing.exit_code),
    typed_bytes: input.typedBytes,
    streams,
  };
}
