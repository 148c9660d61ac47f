import type { Message } from "../common/advice.js";
import type { InputReader, InputRequest, OpenRequest, RunRequest } from "../policy/request.js";
import type { Allowed } from "../policy/verdict.js";
import type { Redactor } from "../redact/redactor.js";
import type { ProgramSpec } from "../sandbox/supervisor/launch-plan.js";
import type { Supervision } from "../sandbox/supervisor/supervisor.js";
import type { SerialSettings } from "./backends/serial-channel.js";
import type { SshUser } from "./backends/ssh/ssh-command.js";
import type { PersistentSession, SshQuestion } from "./backends/ssh/ssh-connection.js";
import type { TmuxServer } from "./backends/tmux/tmux-server.js";
import type { ExitDetails, Pane } from "./channel.js";
import type { HumanAccess } from "./input/human-access.js";

/** A line that ptygate itself runs in a shell, by the names of its audit record. */
export interface InternalLine extends InternalLineCause {
  readonly purpose: "read_variables" | "placeholder" | "restore_hooks";
  readonly line: string;
  readonly shown_as?: string;
}

/** What such a line is run for. */
export interface InternalLineCause {
  readonly tool?: string;
  readonly call?: string;
}

export interface TerminalOptions {
  readonly id: string;
  /** What error messages call it. */
  readonly name: string;
  /** The client's variables that the policy keeps. Those of the request go on top. */
  readonly env: Readonly<Record<string, string>>;
  readonly cols: number;
  readonly rows: number;
  readonly separateStreams: boolean;
  /** How much of each stream literal reads can go back over, where that is less than is kept. */
  readonly bufferBytes?: number;
  /** A private folder, in which the terminal makes one of its own and removes it again. */
  readonly folder: string;
  readonly redactor: Redactor;
  /** Ends the wait for a shell's first prompt. */
  readonly stopWaiting?: AbortSignal;
  /** Absent where no supervisor runs. */
  readonly supervision?: Supervision;
  /**
   * Hears what a person watching would be shown, from the first byte, unredacted and without ptygate's marks.
   * The bytes are only lent: they are overwritten once the call returns.
   */
  readonly onOutput?: (bytes: Uint8Array) => void;
  /** Somebody attached to its session with tmux itself, or left it. */
  readonly onTmuxClient?: (isPresent: boolean) => void;
  /** Comes before the line is typed. If it throws, the line is not. */
  readonly onInternalLine?: (line: InternalLine) => void;
  /** For one that is joined again: how what was read of it ends. */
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
  /** The earliest stretch of `text` that any of them matches. */
  firstMatch(text: string): string | undefined;
  /** The same, and which of them it is. */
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

/** Another sandbox, or none, in which one command of a shell under the exec gate runs, on a PTY of its own. */
export interface ElevatedRun {
  readonly cause: InternalLineCause;
  readonly supervision: Supervision;
  readonly env: ProgramSpec["env"];
  /** Runs with no shell. */
  readonly argv?: ProgramSpec["argv"];
}

export interface Terminal {
  /** 0 for one on another host, or a device. */
  readonly pid: number;
  /** Where it lives in tmux. */
  readonly pane: Pane | undefined;
  readonly human: HumanAccess;
  readonly isHumanTyping: boolean;
  readonly isConnecting: boolean;
  /** It was there already. */
  readonly isRejoined: boolean;
  /** Settles once it is found to be, which may be after a login. */
  readonly rejoined: Promise<void>;
  /** Names what was typed through this object. Absent if the way to it was lost with some of that under way. */
  readonly inputId: string | undefined;
  /** The `typist` that last typed to the program which runs, also before it was joined again. */
  readonly lastInputId: string | undefined;
  /** How the output that has been read ends. Not redacted. */
  readonly lastRead: string;
  readonly exitStatus: ExitStatus | undefined;
  readonly cols: number;
  readonly rows: number;
  /** What its first process was given. */
  readonly startingVariables: ProgramSpec["env"];
  /** False when it runs one command in place of a shell, and for a console. */
  readonly isShell: boolean;
  /** Where the next input would act: the foreground program's directory where that can be seen, else the shell's. */
  readonly cwd: string;
  /** What the shell gave as its directory at its last prompt, which is what results say. */
  readonly shellDirectory: string | undefined;
  readonly state: "ready" | "running" | "exited";
  /** What `run` or the opening request started, while it runs. */
  readonly command: string | undefined;
  /** The same, also after its end. */
  readonly lastCommand: string | undefined;
  /** With `stderr` where the streams are separate. */
  readonly streams: { readonly stdout: StreamExtent; readonly stderr?: StreamExtent; readonly lastInput: number };
  /** Grows each time that the shell shows a fresh prompt, which leaves no typed text pending. */
  readonly promptCount: number;
  /** Whether the arrow keys are in application mode. */
  readonly applicationCursor: boolean;
  /** Settles after the last byte. The terminal stays readable until it is closed. */
  readonly ended: Promise<ExitStatus>;

  /** Resolves when it is at its first prompt or running its command, has ended, asks a question or takes too long. */
  started(wait: WaitOptions): Promise<TerminalOutcome>;
  reader(): InputReader;
  /** Whether what is typed now is a password: echo is off and lines are canonical, or else the prompt says so. */
  readsPassword(): Promise<boolean>;

  /** Throws the error that `run` would, so that nobody is asked about a command that cannot start. */
  assertReady(): void;
  /** Throws while a human is in the middle of a line. */
  assertNoHumanTyping(): void;
  /** Throws if Ctrl+C would stop nothing, and only cancel a human's line. */
  assertInterruptible(): void;
  /** Waits briefly for a human to finish a line, and throws `busy` if they do not. `isInput`: the call would type. */
  awaitHuman(wait: WaitOptions, isInput: boolean): Promise<void>;
  /** The command is on its way when this returns. `onEnd` hears its end, also after the wait is over. */
  run(
    verdict: Allowed<RunRequest>,
    wait: WaitOptions,
    onEnd?: (ending: ExitStatus) => void,
    elsewhere?: ElevatedRun,
  ): Promise<TerminalOutcome>;
  /** What a shell under the exec gate exports now. It must be ready. */
  exportedVariables(cause: InternalLineCause): Promise<ProgramSpec["env"]>;
  type(verdict: Allowed<InputRequest>, wait: WaitOptions): Promise<TerminalOutcome>;
  read(query: ReadQuery, wait: WaitOptions): Promise<TerminalOutcome>;
  resize(cols: number, rows: number): void;
  sendBreak(wait: WaitOptions): Promise<TerminalOutcome>;

  // These take no verdict: stopping must always work.
  /** Types Ctrl+C. */
  interrupt(wait: WaitOptions): Promise<TerminalOutcome>;
  /** Signals the foreground group. */
  signal(name: NodeJS.Signals, wait: WaitOptions): Promise<TerminalOutcome>;
  /** Ends the whole process tree, politely and then firmly, and frees everything. May be called twice. */
  close(): Promise<ExitStatus>;
}

/** Resolves once a shell is at its first prompt, or a command has started. */
export type OpenTerminal = (verdict: Allowed<OpenRequest>, options: TerminalOptions) => Promise<Terminal>;
