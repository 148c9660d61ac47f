import { constants } from "node:os";
import type { Terminal } from "../terminal/terminal.js";
import { type HeldTerminal, isLost, knownOf, type Listing } from "./held-terminal.js";
import type { Traits } from "./traits.js";

/** All that the gateway knows of a terminal, short of its output. */
export interface Details extends Omit<Listing, "cwd"> {
  cwd(): string | undefined;
  readonly traits: Traits;
  readonly is_alive: boolean;
  readonly last_command?: string;
  readonly exit_reason?: "exited" | "killed" | "signaled" | "timeout";
  readonly typed_bytes: number;
  readonly streams: Terminal["streams"];
}

/** A shell reports a signal as 128 plus its number. */
const SIGNALED = 128;

function exitReasonOf({ usage }: HeldTerminal, exitCode: number): Details["exit_reason"] {
  if (usage.isOverdue) return "timeout";
  if (exitCode === SIGNALED + constants.signals.SIGKILL) return "killed";
  return usage.signal && exitCode === SIGNALED + constants.signals[usage.signal] ? "signaled" : "exited";
}

export function detailsOf(held: HeldTerminal, mask: (text: string) => string): Details {
  const { terminal, traits, usage } = held;
  const { lastCommand, streams } = terminal;
  const listing = knownOf(held, mask);
  return {
    ...listing,
    cwd: () => mask(terminal.cwd) || undefined,
    // Most calls need neither, and masking is the costly part.
    get traits() {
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
