import type { Layer } from "../approval/placement.js";
import type { Recording } from "../audit/recording.js";
import type { Policy } from "../policy/policy.js";
import type { Terminal } from "../terminal/terminal.js";
import type { Client } from "./client.js";
import type { Setting } from "./confiner.js";
import type { PendingInput } from "./pending-input.js";
import type { ProgramGate } from "./program-gate.js";

/** A terminal, with who holds it and what the gateway remembers of it. */
export interface HeldTerminal {
  readonly id: string;
  readonly name: string;
  readonly project: string | undefined;
  readonly principal: string;
  /** The policy that it was opened under. */
  readonly policy: Policy;
  readonly terminal: Terminal;
  readonly setting: Setting;
  readonly enforcement: readonly Layer[];
  /** Absent where there is no exec gate. */
  readonly programs: ProgramGate | undefined;
  readonly recording: Recording | undefined;
  readonly createdAt: number;
  /** The connected clients that have used it. It closes shortly after the last one leaves. */
  readonly clients: Set<Client>;
  lastUsedAt: number;
  pendingInput: PendingInput;
  /** Settles when the input of earlier calls has been written, so that calls type in their order. */
  typing: Promise<unknown>;
}

/** Its entry in `terminal_list`. */
export function listingOf(
  { id, name, project, terminal, createdAt, enforcement }: HeldTerminal,
  mask: (text: string) => string,
): object {
  const { state, command, cwd, pid, cols, rows } = terminal;
  const created_at = new Date(createdAt).toISOString();
  return {
    terminal: id,
    name,
    project,
    state,
    command: command && mask(command),
    cwd,
    pid,
    cols,
    rows,
    enforcement,
    created_at,
  };
}
