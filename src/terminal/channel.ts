import type { GateError } from "../common/errors.js";
import type { ProgramSpec } from "../sandbox/supervisor/launch-plan.js";
import type { Supervisor } from "../sandbox/supervisor/supervisor.js";
import type { HookSecrets } from "./shell/startup-files.js";

/** What the foreground of a terminal is doing. */
export interface Foreground {
  /** `unseen` where the system does not show it. */
  readonly activity: "reading" | "busy" | "unseen";
  readonly programs: readonly (readonly string[])[];
  /** For each of `programs`, where they run on this machine. */
  readonly pids: readonly number[];
  /** For each of `programs`, its `Channel.image`, which a fork shares with its parent. */
  readonly images: readonly string[];
  /** The terminal's other processes. */
  readonly background: readonly { readonly argv: readonly string[]; readonly image: string }[];
  /** Changes whenever the reader has been woken. */
  readonly wakeups: string;
  /** Where the terminal's first process is. `reading`: it is alone in the foreground, and the reader. */
  readonly root: "reading" | "front" | "behind";
}

export interface LineModes {
  readonly echo: boolean;
  readonly canonical: boolean;
}

/** What there is to say of an end, beside its code. */
export interface ExitDetails {
  /** For each result from here on. */
  readonly note?: string;
  /** It never came to run anything. */
  readonly error?: GateError;
  /** Only the way to it is gone: it goes on in tmux, and can be joined again. */
  readonly isLost?: boolean;
}

/** What tmux has kept of a terminal that is joined again. */
export interface PaneSnapshot {
  /** Its scrollback and screen, as output. */
  readonly scrollback: string;
  readonly isTruncated: boolean;
  readonly lastMark: string;
  /** The name of the program in the foreground, and its directory. */
  readonly foregroundName: string;
  readonly directory: string;
  /** What was last given to `Pane.keep` for the shell. */
  readonly shell: unknown;
  /** The same for the input. */
  readonly input: unknown;
  /** Where only the pane knew it. */
  readonly agreement?: HookSecrets;
}

/** The bytes are only lent: they are overwritten once the call returns. */
export interface ChannelListener {
  data(bytes: Buffer): void;
  /** Comes after the last byte. */
  exit(exitCode: number, circumstances?: ExitDetails): void;
  /** Comes before `exit`, with the input that the program left unread. */
  unread?(text: string): void;
  /** Comes before any output of a pane that was there already. */
  rejoined?(remains: PaneSnapshot): void;
  /** Somebody attached to the pane's session with tmux itself, or left it. What they type is not seen. */
  tmuxClient?(isPresent: boolean): void;
}

/** A terminal that lives in tmux, which also answers most of its programs' queries. */
export interface Pane {
  readonly session: string;
  readonly id: string | undefined;
  readonly attachCommand: string;
  /** Whether tmux leaves it to its client to give this answer to a query. */
  needsReplyFromUs(answer: string): boolean;
  /** Stores a value with the pane, in the tmux server's memory. */
  store(name: "shell" | "input" | "holder", value: object): void;
  /** Gives its session on another host a new name. Resolves to whether that was done. */
  rename?(session: string): Promise<boolean>;
  /** Lets go of it, and leaves it running. Resolves after `exit`. */
  release(): Promise<void>;
}

/** A backend moves bytes. Buffering, the screen and waiting are written once, above it. */
export interface Channel {
  /** 0 where no process of this machine is the terminal's. */
  readonly pid: number;
  readonly pane?: Pane;
  /** It is still logging in. */
  readonly isConnecting?: boolean;
  /** A kernel whose modes cannot be seen may be editing the line, and would cut a long one. */
  readonly mayCutLines?: boolean;
  /** Bytes that the far side has not taken yet. */
  readonly unsentBytes: number;
  write(text: string): void;
  /** Forgets those bytes. With `unread`, also what was sent and not read, which could hold up a Ctrl+C. */
  discardInput(unread: boolean): void;
  /** Takes back the input that the kernel holds for a reader, where that is on this machine. A Ctrl+D on an empty line is kept. */
  takeUnread?(): string;
  /** Delivers at once the output that is on its way. */
  drain(): void;
  /** Where `drain` cannot reach all of it: resolves once what was printed so far has been delivered. */
  flushed?(): Promise<void>;
  sendBreak?(): Promise<void>;
  /** A paused channel slows the program that writes to it. */
  setPaused(paused: boolean): void;
  resize(cols: number, rows: number): void;
  signal(name: NodeJS.Signals): Promise<void>;
  foreground(): Foreground;
  /** Changes when the first process is replaced by `exec`, where that can be seen. */
  image(): string | undefined;
  /** The real directory of the foreground, or of the first process, where it can be seen. */
  directory(of: "foreground" | "root"): string | undefined;
  lineModes(): Promise<LineModes | undefined>;
  /** Ends every process, and resolves after `exit`. */
  close(): Promise<void>;
}

export interface TerminalSize {
  cols: number;
  rows: number;
}

export type Backend = (program: ProgramSpec | Supervisor, size: TerminalSize, listener: ChannelListener) => Channel;
