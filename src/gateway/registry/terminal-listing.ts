import type { EnforcementStage } from "../../approval/placement.js";
import { type Remote, remoteName } from "../../policy/request.js";
import type { Terminal } from "../../terminal/terminal.js";
import type { Client } from "../client.js";
import type { KeyboardListing } from "./keyboard-owner.js";
import type { ManagedTerminal } from "./managed-terminal.js";

/** Where a terminal runs, in the field names of tool results. */
interface TerminalLocation {
  readonly kind: "local" | Remote["kind"];
  readonly backend?: "pty" | "tmux" | "wrap";
  readonly target?: string;
  readonly persistent?: true;
  readonly session?: string;
  readonly pane?: string;
  readonly attach_command?: string;
  /** Its page in the web console. It carries no credentials. */
  readonly url?: string;
}

export function terminalLocationOf({ id, owner, spec, terminal }: ManagedTerminal): TerminalLocation {
  const { remote } = spec;
  const { pane } = terminal;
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

/** The terminal's entry in `terminal_list`. */
export const listingOf = (managed: ManagedTerminal, mask: Client["mask"]): TerminalListing => ({
  ...listingWithoutCwd(managed, mask),
  cwd: mask(managed.terminal.cwd) || undefined,
});

/** Cheaper than `listingOf`, since reading the directory takes a system call. */
export function listingWithoutCwd(managed: ManagedTerminal, mask: Client["mask"]): Omit<TerminalListing, "cwd"> {
  const { id, name, spec, terminal, isLost } = managed;
  const { state, command, pid, cols, rows } = terminal;
  return {
    terminal: id,
    name,
    project: spec.project,
    ...terminalLocationOf(managed),
    state: isLost ? "disconnected" : state,
    exit_code: isLost ? undefined : terminal.exitStatus?.exitCode,
    command: command && mask(command),
    pid: pid || undefined,
    cols,
    rows,
    enforcement: managed.currentStages,
    ...managed.keyboard.listing(),
    created_at: new Date(spec.createdAt).toISOString(),
    last_used_at: new Date(managed.ownership.lastUsedAt).toISOString(),
  };
}
