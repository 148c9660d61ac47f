import type { GateError } from "../common/errors.js";
import type { TerminalSize } from "../common/terminal-size.js";
import type { ProgramSpec } from "../sandbox/supervisor/launch-plan.js";
import type { Supervisor } from "../sandbox/supervisor/supervisor.js";
import type { HookSecrets } from "./shell/startup-files.js";

/** What the foreground of a terminal is doing. */
export interface Foreground {
  /** `unseen` where the system does not expose it, as on a remote host. */
  readonly activity: "reading" | "busy" | "unseen";
  readonly programs: readonly (readonly string[])[];
  /** The pid of each of `programs`, if they run on this machine. */
  readonly pids: readonly number[];
  /** The `Channel.image` of each of `programs`, which a fork shares with its parent. */
  readonly images: readonly string[];
  /** The terminal's other processes. */
  readonly background: readonly { readonly argv: readonly string[]; readonly image: string }[];
  /** Changes whenever the reader has been woken. */
  readonly wakeups: string;
  /** The state of the terminal's first process. `reading`: it is alone in the foreground, and reads the terminal. */
  readonly root: "reading" | "foreground" | "background";
}

export interface LineModes {
  readonly echo: boolean;
  readonly canonical: boolean;
}

/** What is known about an exit, besides its code. */
export interface ExitDetails {
  /** A hint for every later result. */
  readonly note?: string;
  /** Why the terminal failed before it ran anything. */
  readonly error?: GateError;
  /** Only the connection is lost: the terminal goes on in tmux, and can be rejoined. */
  readonly isLost?: boolean;
}

/** What tmux has saved of a terminal that is being rejoined. */
export interface PaneSnapshot {
  /** Its scrollback and screen, as output. */
  readonly scrollback: string;
  readonly isTruncated: boolean;
  readonly lastMark: string;
  /** The name of the program in the foreground, and its directory. */
  readonly foregroundName: string;
  readonly directory: string;
  /** The last values that `Pane.store` was given under these two names. */
  readonly shell: unknown;
  readonly input: unknown;
  /** Only for a remote pane, where they are stored nowhere else. */
  readonly hookSecrets?: HookSecrets;
}

export interface ChannelListener {
  /** The buffer is overwritten once the call returns. */
  data(bytes: Buffer): void;
  /** Comes after the last byte. */
  exit(exitCode: number, details?: ExitDetails): void;
  /** Comes before `exit`, with the input that the program left unread. */
  unread?(text: string): void;
  /** Comes before any output of a pane that already existed. */
  rejoined?(snapshot: PaneSnapshot): void;
  /** Somebody attached to the pane's session with tmux itself, or detached. Their keys bypass ptygate. */
  tmuxClient?(isPresent: boolean): void;
}

/** A terminal's tmux pane. tmux itself replies to most of the programs' escape-sequence queries. */
export interface Pane {
  readonly session: string;
  readonly id: string | undefined;
  readonly attachCommand: string;
  /** Whether tmux leaves this reply to a query to its client. */
  needsReplyFromUs(reply: string): boolean;
  /** Stores a value with the pane, in the tmux server's memory. */
  store(name: "shell" | "input" | "holder", value: object): void;
  /** Renames a remote session. Resolves to whether that succeeded. */
  rename?(session: string): Promise<boolean>;
  /** Detaches from the pane, and leaves it running. Resolves after `exit`. */
  release(): Promise<void>;
}

/** A backend moves bytes. Buffering, the screen and waiting are written once, above it. */
export interface Channel {
  /** 0 for a remote host or a device. */
  readonly pid: number;
  readonly pane?: Pane;
  /** It is still logging in. */
  readonly isConnecting?: boolean;
  /** The terminal's modes cannot be read. If it is in canonical mode, the kernel would cut a long line. */
  readonly mayCutLines?: boolean;
  /** Bytes that the other end has not accepted yet. */
  readonly unsentBytes: number;
  write(text: string): void;
  /** Drops the unsent bytes. With `unread`, also those sent but not read, which could delay a Ctrl+C. */
  discardInput(unread: boolean): void;
  /** Removes and returns the unread input of a local terminal, including a Ctrl+D on an empty line. */
  takeUnread?(): string;
  /** Synchronously delivers the output that is ready to be read. */
  drain(): void;
  /** Where `drain` cannot reach all of it: resolves once what was printed so far has been delivered. */
  flushed?(): Promise<void>;
  sendBreak?(): Promise<void>;
  /** A paused channel slows the program that writes to it. */
  setPaused(paused: boolean): void;
  resize(cols: number, rows: number): void;
  signal(name: NodeJS.Signals): Promise<void>;
  foreground(): Foreground;
  /** A fingerprint of the first process's memory layout, if visible. It changes when the process calls `exec`. */
  image(): string | undefined;
  /** The real directory of the foreground, or of the first process, if visible. */
  directory(of: "foreground" | "root"): string | undefined;
  lineModes(): Promise<LineModes | undefined>;
  /** Ends every process, and resolves after `exit`. */
  close(): Promise<void>;
}

export type Backend = (program: ProgramSpec | Supervisor, size: TerminalSize, listener: ChannelListener) => Channel;
