import type { Program } from "../sandbox/plan.js";
import type { Supervisor } from "../sandbox/supervisor.js";

/** What the foreground of a terminal is doing. */
export interface Foreground {
  /** `unseen` where the system does not show it. */
  readonly activity: "reading" | "busy" | "unseen";
  readonly programs: readonly (readonly string[])[];
  /** For each of `programs`, its `Channel.image`, which a fork shares with its parent. */
  readonly images: readonly string[];
  /** The terminal's other processes. */
  readonly behind: readonly { readonly argv: readonly string[]; readonly image: string }[];
  /** Changes whenever the reader has been woken. */
  readonly wakeups: string;
  /** Where the terminal's first process is. `reading`: it is alone in the foreground, and the reader. */
  readonly root: "reading" | "front" | "behind";
}

export interface LineModes {
  readonly echo: boolean;
  readonly canonical: boolean;
}

/** The bytes are only lent: they are overwritten once the call returns. */
export interface ChannelListener {
  data(bytes: Buffer): void;
  /** Comes after the last byte. */
  exit(exitCode: number): void;
}

/** A backend moves bytes. Buffering, the screen and waiting are written once, above it. */
export interface Channel {
  readonly pid: number;
  /** Bytes that the far side has not taken yet. */
  readonly unsentBytes: number;
  write(text: string): void;
  /** Forgets those bytes. With `unread`, also what was sent and not read, which could hold up a Ctrl+C. */
  discardInput(unread: boolean): void;
  /** Delivers at once the output that is on its way. */
  drain(): void;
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

export interface Size {
  cols: number;
  rows: number;
}

export type Backend = (program: Program | Supervisor, size: Size, listener: ChannelListener) => Channel;
