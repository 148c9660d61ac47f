// What `ptygate wrap` and the daemon tell each other. The agent's own input and output never reach the daemon.
import type { ProgramSpec } from "../../sandbox/supervisor/launch-plan.js";

/** Part of the hello. */
export interface WrapRequest {
  readonly argv: readonly string[];
  readonly cwd: string;
  /** Chosen by the program's name, unless it is given. */
  readonly profile?: string;
  /** Whether the agent starts as its terminal's foreground job. */
  readonly isForeground: boolean;
}

/** Part of the welcome. */
export interface WrapStart {
  readonly id: string;
  /** The caller spawns this, with the agent's stdin, stdout and stderr. It exits with the agent's code. */
  readonly supervisor: ProgramSpec;
  /** False if the agent can open the caller's own terminal, where a prompt could then be faked. */
  readonly isTerminalPrivate: boolean;
}

/** The caller's last line, once the supervisor has exited. The daemon then records the last changes, and closes. */
export interface WrapExit {
  readonly exitCode?: number;
}

/** The replies that follow the welcome. */
export type WrapEvent =
  /** All of this agent's requests that wait for a human, oldest first. */
  | { readonly kind: "requests"; readonly ids: readonly string[] }
  /** For the human. */
  | { readonly kind: "notice"; readonly text: string }
  /** The last line, unless the daemon has stopped. The agent's exit can reach the caller before a closed socket does. */
  | { readonly kind: "end" };
