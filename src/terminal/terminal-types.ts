import type { Message } from "../common/advice.js";
import type { Redactor } from "../redact/redactor.js";
import type { ProgramSpec } from "../sandbox/supervisor/launch-plan.js";
import type { Supervision } from "../sandbox/supervisor/supervisor.js";
import type { SerialSettings } from "./backends/serial-channel.js";
import type { SshUser } from "./backends/ssh/ssh-command.js";
import type { PersistentSession, SshQuestion } from "./backends/ssh/ssh-connection.js";
import type { TmuxServer } from "./backends/tmux/tmux-server.js";
import type { ExitDetails } from "./channel.js";

/** A line that ptygate itself runs in a shell. The members are named as in its audit record. */
export interface InternalLine extends InternalLineCause {
  readonly purpose: "read_variables" | "placeholder" | "restore_hooks";
  readonly line: string;
  readonly shown_as?: string;
}

/** The tool call that caused such a line. */
export interface InternalLineCause {
  readonly tool?: string;
  readonly call?: string;
}

export interface TerminalOptions {
  readonly id: string;
  /** The name that error messages use. */
  readonly name: string;
  /** The client's variables that the policy keeps. The request's variables override them. */
  readonly env: Readonly<Record<string, string>>;
  readonly cols: number;
  readonly rows: number;
  readonly separateStreams: boolean;
  /** Limits how far back in each stream a literal read can go. */
  readonly maxReadableBytes?: number;
  /** A private directory, in which the terminal creates its own and later removes it. */
  readonly folder: string;
  readonly redactor: Redactor;
  /** Ends the wait for a shell's first prompt. */
  readonly stopWaiting?: AbortSignal;
  /** Absent where no supervisor runs. */
  readonly supervision?: Supervision;
  /**
   * Receives what a person watching would be shown, from the first byte, unredacted and without ptygate's marks.
   * The buffer is overwritten once the call returns.
   */
  readonly onOutput?: (bytes: Uint8Array) => void;
  /** Somebody attached to its session with tmux itself, or detached. */
  readonly onTmuxClient?: (isPresent: boolean) => void;
  /** Called before the line is typed. If it throws, the line is not typed. */
  readonly onInternalLine?: (line: InternalLine) => void;
  /** For a rejoined terminal: its `lastRead` before the connection was lost. */
  readonly alreadyRead?: string;
  /** Puts a local terminal in tmux. `about` is stored with it, for a later daemon. */
  readonly tmux?: { readonly server: TmuxServer; readonly session: string; readonly about?: object };
  /** These two go with the request's `remote`. */
  readonly ssh?: {
    readonly user: SshUser;
    readonly persistent?: PersistentSession;
    askHuman(question: SshQuestion): void;
  };
  readonly serial?: SerialSettings;
}

export interface WaitOptions {
  readonly waitMs: number;
  /** Ends the wait, never the command. */
  readonly signal: AbortSignal;
  /** From `compilePatterns`. */
  readonly waitFor?: WaitPatterns;
  readonly quietMs?: number;
  readonly maxBytes?: number;
  readonly literal?: Literal;
}

/** Asks for output as it was shown, with prompts and echo. A wait for patterns goes on past a shell's prompt, and can match it. */
export interface Literal extends Partial<ReadQuery> {
  /**
   * What ends a wait with no patterns, beside the terminal's end. `prompt`: a prompt, or `quietMs` after some output.
   * `output`: either of those, but only after some output. `quiet`: only `quietMs` after some output.
   */
  readonly until: "now" | "prompt" | "output" | "quiet" | "end";
  /** Leaves the output unread. */
  readonly peek?: boolean;
  /** Reads up to the line that matches, and reports it with this many lines around it. With no match, nothing is read. */
  readonly contextLines?: number;
}

/** The offsets of one stream. */
export interface StreamExtent {
  readonly start: number;
  readonly end: number;
}

export interface WaitPatterns {
  readonly sources: readonly string[];
  /** The earliest match in `text`, and the index of its pattern. */
  find(text: string): { readonly text: string; readonly index: number } | undefined;
}

export interface ReadQuery {
  readonly view: "new" | "screen" | "since_input" | "tail" | "history";
  readonly cursor?: number;
  readonly lines?: number;
  readonly stream?: "stdout" | "stderr";
}

/** The fields of a tool result, by their public names. All its text is redacted. */
export interface TerminalOutcome {
  readonly status: "done" | "running" | "waiting_input" | "exited";
  readonly output: string;
  /** With separate streams, where `output` is stdout. */
  readonly stderr?: string;
  readonly exit_code?: number;
  readonly cwd?: string;
  readonly cursor: number;
  readonly dropped_bytes?: number;
  readonly matched?: string;
  /** With `waiting_input`: the line that the cursor is on. */
  readonly prompt?: string;
  readonly hint?: Message;
  // Only literal reads have these.
  readonly timed_out?: boolean;
  readonly has_more?: boolean;
  readonly pattern_index?: number;
  readonly match_line?: string;
  readonly context?: string;
}

export interface ExitStatus extends ExitDetails {
  readonly exitCode: number;
}

/** How to run one command of a gated shell in another sandbox, or in none, on a PTY of its own. */
export interface ElevatedRun {
  readonly cause: InternalLineCause;
  readonly supervision: Supervision;
  readonly env: ProgramSpec["env"];
  /** Runs with no shell. */
  readonly argv?: ProgramSpec["argv"];
}
