import type { EventEmitter } from "node:events";
import type { EnforcementStage } from "../../approval/placement.js";
import type { Recording } from "../../audit/recording/recording.js";
import { type Remote, remoteName } from "../../policy/request.js";
import type { TerminalPolicy } from "../../policy/strictness.js";
import type { Terminal } from "../../terminal/terminal-types.js";
import type { Client } from "../client.js";
import type { Elevation, ExecutionProfile } from "../elevation/confiner.js";
import type { TerminalGate } from "../exec/terminal-gate.js";
import type { PendingInput } from "../input/pending-input.js";
import type { SshLoginQuestions } from "../secrets/ssh-login-questions.js";
import type { OpenArguments } from "../tools/open-arguments.js";
import type { KeyboardListing, KeyboardOwner } from "./keyboard-owner.js";
import type { OpenOptions, TerminalUsage } from "./open-options.js";

/** For those who watch. `output` only lends its bytes. */
export type TerminalEvents = EventEmitter<{ output: [Uint8Array]; change: []; notice: [string]; agentInput: [] }>;

/** A terminal, with who holds it and what the gateway remembers of it. */
export interface ManagedTerminal {
  readonly id: string;
  readonly name: string;
  readonly project: string | undefined;
  principal: string;
  /** The client whose policy and surroundings it goes by when none is connected. */
  owner: Client;
  readonly holder: KeyboardOwner;
  readonly events: TerminalEvents;
  readonly remote: Remote | undefined;
  readonly login: SshLoginQuestions | undefined;
  /** What joins a persistent one again. */
  readonly reopen: OpenArguments | undefined;
  /** What humans have typed at its password prompts, which its scrollback may show. */
  readonly secrets: string[];
  /** The policy that it was opened under. */
  readonly policy: TerminalPolicy;
  readonly terminal: Terminal;
  readonly setting: ExecutionProfile;
  readonly enforcement: readonly EnforcementStage[];
  /** Absent where there is no exec gate. */
  readonly programs: TerminalGate | undefined;
  readonly recording: Recording | undefined;
  readonly createdAt: number;
  readonly traits: OpenOptions;
  readonly usage: TerminalUsage;
  /** The connected clients that have used it. It closes shortly after the last one leaves. */
  readonly clients: Set<Client>;
  /** Set while a command runs with other rights, and takes what is typed. */
  elsewhere?: Elevation;
  lastUsedAt: number;
  pendingInput: PendingInput;
  /** Settles when the input of earlier calls has been written, so that calls type in their order. */
  typing: Promise<unknown>;
}

const guestOf = ({ elsewhere, terminal }: ManagedTerminal): Elevation | undefined =>
  elsewhere && terminal.state === "running" ? elsewhere : undefined;

export const settingNow = (held: ManagedTerminal): ExecutionProfile => guestOf(held) ?? held.setting;

export const layersNow = (held: ManagedTerminal): readonly EnforcementStage[] =>
  guestOf(held)?.placement.enforcement ?? held.enforcement;

/** It goes on in tmux, and the way to it is gone. */
export const isLost = ({ terminal }: ManagedTerminal): boolean => terminal.exitStatus?.isLost === true;

/** It stays open with no client. */
export const isKept = ({ terminal, holder }: ManagedTerminal): boolean =>
  terminal.pane !== undefined || holder.keepsOpen;

/** Where it is, by the public names. */
export interface TerminalLocation {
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

export function terminalLocationOf({ id, owner, remote, terminal: { pane } }: ManagedTerminal): TerminalLocation {
  const inTmux = pane && { session: pane.session, pane: pane.id, attach_command: pane.attachCommand };
  const url = owner.urlOf(id);
  if (!remote) return { kind: "local", backend: pane ? "tmux" : "pty", ...inTmux, url };
  return { kind: remote.kind, target: remoteName(remote), persistent: pane && true, ...inTmux, url };
}

export interface TerminalListing extends TerminalLocation, KeyboardListing {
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
  readonly enforcement: readonly EnforcementStage[];
  readonly created_at: string;
  readonly last_used_at: string;
}

/** Its entry in `terminal_list`. */
export const listingOf = (held: ManagedTerminal, mask: (text: string) => string): TerminalListing => ({
  ...listingWithoutCwd(held, mask),
  cwd: mask(held.terminal.cwd) || undefined,
});

/** Without the directory, for which the kernel must be asked. */
export function listingWithoutCwd(held: ManagedTerminal, mask: (text: string) => string): Omit<TerminalListing, "cwd"> {
  const { id, name, project, terminal, createdAt } = held;
  const { state, command, pid, cols, rows } = terminal;
  const created_at = new Date(createdAt).toISOString();
  return {
    terminal: id,
    name,
    project,
    ...terminalLocationOf(held),
    state: isLost(held) ? "disconnected" : state,
    exit_code: isLost(held) ? undefined : terminal.exitStatus?.exitCode,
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
export function inTurn<T>(held: ManagedTerminal, work: () => Promise<T>): Promise<T> {
  const done = held.typing.then(work);
  held.typing = done.catch(() => undefined);
  return done;
}
