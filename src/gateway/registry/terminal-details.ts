import { constants } from "node:os";
import type { Terminal } from "../../terminal/terminal-types.js";
import { isLost, listingWithoutCwd, type ManagedTerminal, type TerminalListing } from "./managed-terminal.js";
import type { OpenOptions } from "./open-options.js";

/** All that the gateway knows of a terminal, short of its output. */
export interface TerminalDetails extends Omit<TerminalListing, "cwd"> {
  cwd(): string | undefined;
  readonly options: OpenOptions;
  readonly is_alive: boolean;
  readonly last_command?: string;
  readonly exit_reason?: "exited" | "killed" | "signaled" | "timeout";
  readonly typed_bytes: number;
  readonly streams: Terminal["streams"];
}

/** A shell reports a signal as 128 plus its number. */
const SIGNALED = 128;

function exitReasonOf({ usage }: ManagedTerminal, exitCode: number): TerminalDetails["exit_reason"] {
  if (usage.isOverdue) return "timeout";
  if (exitCode === SIGNALED + constants.signals.SIGKILL) return "killed";
  return usage.signal && exitCode === SIGNALED + constants.signals[usage.signal] ? "signaled" : "exited";
}

export function detailsOf(held: ManagedTerminal, mask: (text: string) => string): TerminalDetails {
  const { terminal, traits, usage } = held;
  const { lastCommand, streams } = terminal;
  const listing = listingWithoutCwd(held, mask);
  return {
    ...listing,
    cwd: () => mask(terminal.cwd) || undefined,
    // Most calls need neither, and masking is the costly part.
    get options() {
      return { ...traits, command: traits.command && mask(traits.command), cwd: traits.cwd && mask(traits.cwd) };
    },
    get last_command() {
      return lastCommand && mask(lastCommand);
    },
    is_alive: terminal.state !== "exited" || isLost(held),
    exit_reason: listing.exit_code === undefined ? undefined : exitReasonOf(held, listing.exit_code),
    typed_bytes: usage.typedBytes,
    streams,
  };
}
