import type { EventEmitter } from "node:events";
import type { Layer } from "../approval/placement.js";
import type { Recording } from "../audit/recording.js";
import { type Remote, remoteName } from "../policy/request.js";
import type { Terms } from "../policy/strictness.js";
import type { Terminal } from "../terminal/terminal.js";
import type { Client } from "./client.js";
import type { Setting, Widening } from "./confiner.js";
import type { Holder, HolderListing } from "./holder.js";
import type { LoginQuestions } from "./login-questions.js";
import type { OpenArguments } from "./open-arguments.js";
import type { PendingInput } from "./pending-input.js";
import type { ProgramGate } from "./program-gate.js";
import type { Traits, Usage } from "./traits.js";

/** For those who watch. `output` only lends its bytes. */
export type TerminalEvents = EventEmitter<{ output: [Uint8Array]; change: []; notice: [string]; agentInput: [] }>;

/** A terminal, with who holds it and what the gateway remembers of it. */
export interface HeldTerminal {
  readonly id: string;
  readonly name: string;
  readonly project: string | undefined;
  principal: string;
  /** The client whose policy and surroundings it goes by when none is connected. */
  owner: Client;
  readonly holder: Holder;
  readonly events: TerminalEvents;
  readonly remote: Remote | undefined;
  readonly login: LoginQuestions | undefined;
  /** What joins a persistent one again. */
  readonly reopen: OpenArguments | undefined;
  /** What humans have typed at its password prompts, which its scrollback may show. */
  readonly secrets: string[];
  /** The policy that it was opened under. */
  readonly policy: Terms;
  readonly terminal: Terminal;
  readonly setting: Setting;
  readonly enforcement: readonly Layer[];
  /** Absent where there is no exec gate. */
  readonly programs: ProgramGate | undefined;
  readonly recording: Recording | undefined;
  readonly createdAt: number;
  readonly traits: Traits;
  readonly usage: Usage;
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

/** It goes on in tmux, and the way to it is gone. */
export const isLost = ({ terminal }: HeldTerminal): boolean => terminal.ending?.isLost === true;

/** It stays open with no client. */
export const isKept = ({ terminal, holder }: HeldTerminal): boolean => terminal.pane !== undefined || holder.keepsOpen;

/** Where it is, by the public names. */
export interface Whereabouts {
  readonly kind: "local" | Remote["kind"];
  readonly backend?: "pty" | "tmux";
  readonly target?: string;
  readonly persistent?: true;
  readonly session?: string;
  readonly pane?: string;
  readonly attach_command?: string;
  /** Its page in the web console. It carries no credentials. */
  readonly url?: string;
}

export function whereaboutsOf({ id, owner, remote, terminal: { pane } }: HeldTerminal): Whereabouts {
  const inTmux = pane && { session: pane.session, pane: pane.id, attach_command: pane.attachCommand };
  const url = owner.urlOf(id);
  if (!remote) return { kind: "local", backend: pane ? "tmux" : "pty", ...inTmux, url };
  return { kind: remote.kind, target: remoteName(remote), persistent: pane && true, ...inTmux, url };
}

export interface Listing extends Whereabouts, HolderListing {
  readonly terminal: string;
  readonly name: string;
  readonly project?: string;
  readonly state: Terminal["state"] | "disconnected";
  readonly command?: string;
  readonly exit_code?: number;
  readonly cwd?: string;
  readonly pid?: number;
  readonly cols: number;
  readonly rows: number;
  readonly enforcement: readonly Layer[];
  readonly created_at: string;
  readonly last_used_at: string;
}

/** Its entry in `terminal_list`. */
export const listingOf = (held: HeldTerminal, mask: (text: string) => string): Listing => ({
  ...knownOf(held, mask),
  cwd: mask(held.terminal.cwd) || undefined,
});

/** Without the directory, for which the kernel must be asked. */
export function knownOf(held: HeldTerminal, mask: (text: string) => string): Omit<Listing, "cwd"> {
  const { id, name, project, terminal, createdAt } = held;
  const { state, command, pid, cols, rows } = terminal;
  const created_at = new Date(createdAt).toISOString();
  return {
    terminal: id,
    name,
    project,
    ...whereaboutsOf(held),
    state: isLost(held) ? "disconnected" : state,
    exit_code: isLost(held) ? undefined : terminal.ending?.exitCode,
    command: command && mask(command),
    pid: pid || undefined,
    cols,
    rows,
    enforcement: layersNow(held),
    ...held.holder.listing(),
    created_at,
    last_used_at: new Date(held.lastUsedAt).toISOString(),
  };
}

/** Runs `work` once all earlier input has been written, and keeps later input waiting for it. */
export function inTurn<T>(held: HeldTerminal, work: () => Promise<T>): Promise<T> {
  const done = held.typing.then(work);
  held.typing = done.catch(() => undefined);
  return done;
}
