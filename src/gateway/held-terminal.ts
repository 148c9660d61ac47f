import type { Layer } from "../approval/placement.js";
import type { Recording } from "../audit/recording.js";
import type { Policy } from "../policy/policy.js";
import type { Terminal } from "../terminal/terminal.js";
import type { Client } from "./client.js";
import type { Setting, Widening } from "./confiner.js";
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
  /** Set while a command runs with other rights, and takes what is typed. */
  elsewhere?: Widening;
  lastUsedAt: number;
  pendingInput: PendingInput;
  /** Settles when the input of earlier calls has been written, so that calls type in their order. */
  typing: Promise<unknown>;
}

const guestOf = ({ elsewhere, terminal }: HeldTerminal): Widening | undefined =>
  elsewhere && terminal.state === "running" ? elsewhere : undefined;

export const settingNow = (held: HeldTerminal): Setting => guestOf(held) ?? held.setting;

export const layersNow = (held: HeldTerminal): readonly Layer[] =>
  guestOf(held)?.placement.enforcement ?? held.enforcement;

/** Its entry in `terminal_list`. */
export function listingOf(held: HeldTerminal, mask: (text: string) => string): object {
  const { id, name, project, terminal, createdAt } = held;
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
    enforcement: layersNow(held),
    created_at,
  };
}
