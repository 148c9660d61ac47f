// The messages between the daemon and a tracker: one JSON line each way for each request, in order.
import type { ErrorCode } from "../common/errors.js";
import type { Evidence, GuardReport, Proposal } from "./autorun/messages.js";
import type { ChangeKind, UnsavedReason } from "./file-version.js";
import type { SurveyBatch, SurveyRequest } from "./survey/survey-batch.js";

/** The tracker's descriptors. It only keeps the lock open, so that no other tracker starts before it has exited. */
export const TRACKER_DESCRIPTORS = { lock: 3, store: 4, inotify: 5 } as const;

export interface TrackerSettings {
  readonly workspace: string;
  readonly home: string;
  /** The globs of `paths.disposable`. */
  readonly disposable: readonly string[];
  /** Globs that are left out even if git tracks them: package caches. */
  readonly caches: readonly string[];
  /** ptygate's own directories. */
  readonly own: readonly string[];
  /** Whether changes to the files of policies/autorun.toml wait for a human. */
  readonly guardsAutorun?: boolean;
  /** The top and the git directory of its repository, if a sandbox makes them writable beside the workspace. */
  readonly repository?: readonly string[];
  readonly maxFileBytes: number;
  readonly retainDays: number;
  readonly retainBytes: number;
}

/** What made a change. It is the first line of the change's record. */
export interface ChangeOrigin {
  readonly id: string;
  /** `outside`: no command of an agent can have made it. */
  readonly kind: "command" | "undo" | "outside";
  /** Redacted. */
  readonly command: string;
  readonly startedAt: number;
  readonly principal?: string;
  /** The human who typed the command or asked for the undo. */
  readonly by?: string;
  readonly terminal?: string;
  /** The id of its audit record. */
  readonly call?: string;
}

/** A command that may have caused a request's events. */
export interface Suspect {
  readonly origin: ChangeOrigin;
  /** No call was waiting for it, so a person or a client may well have been editing files too. */
  readonly isBackground: boolean;
  /** It had ended by then, so a file that was written later is not its work. Only `start` needs this. */
  readonly until?: number | undefined;
  /** It wrote nothing then, so what was saved in that time is not its work. */
  readonly quiet?: Evidence["quiet"];
}

/** A path is relative to the workspace. */
export interface ChangedPath {
  readonly path: string;
  readonly change: ChangeKind;
  /** Why undo cannot bring back what was there before. */
  readonly unsaved?: UnsavedReason;
}

/** What a checkpoint added to a command's change. */
export interface RecordedChange {
  readonly origin: ChangeOrigin;
  /** The paths that were not reported before, or not with this kind, up to a limit. `omitted` counts the rest. */
  readonly files: readonly ChangedPath[];
  readonly omitted: number;
  /** The other changes that these paths may belong to. */
  readonly overlaps: readonly string[];
  /** Everything that the command changed is as it was again, as with a temporary file. */
  readonly isEmpty: boolean;
  /** The first few files whose earlier content git does not have, and undo does. */
  readonly overwritten: readonly string[];
  /** The first few whose earlier content undo does not have. */
  readonly unsaved: readonly ChangedPath[];
}

export interface ListedChange extends ChangeOrigin {
  readonly endedAt: number;
  readonly files: readonly ChangedPath[];
  /** The commands that ran at the same time. Each may have made some of the other's changes. */
  readonly overlaps: readonly Pick<ChangeOrigin, "id" | "command">[];
  /** Some of it was made while no call was waiting, so it may include a person's or a client's edits. */
  readonly isBackground: boolean;
}

export interface ChangeFilter {
  readonly id?: string;
  /** In milliseconds since the epoch. */
  readonly since?: number;
  /** Only this agent's changes. */
  readonly principal?: string;
}

/** One side of a diff, not redacted. */
export interface FileContent {
  readonly mode: number;
  readonly size: number;
  /** Absent for a directory, and if there is an `omitted`. */
  readonly text?: string;
  readonly omitted?: UnsavedReason | "binary" | "too_long";
}

export interface ContentChange {
  readonly path: string;
  readonly before?: FileContent | undefined;
  readonly after?: FileContent | undefined;
  /** Only its mode or owner has changed. */
  readonly isMetadataOnly: boolean;
}

/** With neither `id` nor `since`, the newest change. */
export interface UndoSelection extends ChangeFilter {
  /** Files or directories, relative to the workspace. */
  readonly paths?: readonly string[];
  /** Also overwrite later edits, and content that undo could not bring back. */
  readonly force?: boolean;
  /** It is for an agent in a sandbox, where root has no capabilities. */
  readonly isSandboxed?: boolean;
}

/**
 * Why undo leaves a path as it is. `edited`: it changed again later. `irreversible`: its present content is not saved.
 * `not_empty`: a directory with other files in it. `blocked`: such a directory is where a file would go, or a file or
 * symlink is where its parent would be. `foreign`: only root's capabilities would allow it.
 */
export type SkipReason = UnsavedReason | "edited" | "irreversible" | "not_empty" | "blocked" | "foreign";

export interface PlannedPath {
  readonly path: string;
  /** What the undo does to it. */
  readonly change: ChangeKind;
  readonly isDirectory: boolean;
  /** What `force` overrides here. */
  readonly forced?: SkipReason | undefined;
}

export interface UndoPlan {
  /** Newest first. */
  readonly changes: readonly Omit<ListedChange, "files">[];
  /** Parents before their children. */
  readonly steps: readonly PlannedPath[];
  readonly skipped: readonly { readonly path: string; readonly reason: SkipReason }[];
  /** An undo runs only if its plan still has this digest. */
  readonly digest: string;
}

export interface StoreStatus {
  readonly bytes: number;
  readonly files: number;
  readonly changes: number;
  /** The files and directories that undo could not bring back, by reason. */
  readonly unsaved: Partial<Record<UnsavedReason, number>>;
  /** The files that rest on git's objects until they are copied. */
  readonly borrowed: number;
  /** The directories that are compared at each command, since inotify does not cover them. */
  readonly polled: number;
}

/** Each operation's arguments and result. All but `poll` and `survey` first bring the store up to date. */
export interface Operations {
  /** Without `store`, the path of the inherited directory is used, which may be the only way to it. */
  start(args: { settings: TrackerSettings; store?: string; hasInotify: boolean; maxWatches: number }): null;
  /** Saves only the paths that have been quiet for a while. */
  poll(args: null): null;
  checkpoint(args: null): null;
  /** Newest first. */
  list(args: ChangeFilter & { includeOutside?: boolean }): ListedChange[];
  contents(args: { id: string; paths?: readonly string[] }): ContentChange[];
  plan(args: UndoSelection): UndoPlan;
  undo(args: { selection: UndoSelection; digest: string; origin: ChangeOrigin }): {
    failed: { path: string; message: string }[];
  };
  /** Puts in place what a human has approved. */
  applyWithheld(args: { proposals: readonly Proposal[]; origin: ChangeOrigin }): null;
  /** The next files of a loss count. Null if its walk is gone. */
  survey(args: SurveyRequest): SurveyBatch | null;
  /** Applies the retention limits and checks the store first. */
  status(args: null): StoreStatus;
}

export type Operation = keyof Operations;
export type ArgumentsOf<Op extends Operation> = Parameters<Operations[Op]>[0];
export type ResultOf<Op extends Operation> = ReturnType<Operations[Op]>;

/** What the daemon knows about who may have changed a file that runs later. */
export interface Suspicion extends Omit<Evidence, "readOnly" | "replaced"> {
  /** The likeliest cause. */
  readonly origin: ChangeOrigin;
  /** Absent unless each such process was under bubblewrap. `paths` are protected, and `lifted` open to an approved git. */
  readonly sandboxes?: readonly { readonly pid: number; readonly paths: string[]; readonly lifted: string[] }[];
}

/** Sent whenever such a file was touched. */
export interface AutorunReport extends GuardReport {
  /** What made the changes that are withheld. */
  readonly origin?: ChangeOrigin | undefined;
}

export interface TrackerRequest<Op extends Operation = Operation> {
  readonly op: Op;
  readonly args: ArgumentsOf<Op>;
  /** The inotify events since the last request, in base64. */
  readonly events: string;
  /** Oldest first. As a rule, the last one gets the changes. */
  readonly suspects: readonly Suspect[];
  /** The ids of all active commands, including those that have been idle. */
  readonly active: readonly string[];
  /** Absent if no process of an agent can have written since the last request. */
  readonly suspicion?: Suspicion | undefined;
  /** When the daemon looked at their processes. */
  readonly observedAt?: number;
}

export interface TrackerState {
  /** Until inotify reports something, a checkpoint would find nothing. */
  readonly isSettled: boolean;
  /** inotify covers every tracked directory. */
  readonly isWatching: boolean;
  /** When a `poll` will have something to save. */
  readonly dueAt?: number | undefined;
  /** What keeps undo from covering the workspace, and the remedy. */
  readonly problem?: string | undefined;
  readonly bytes: number;
}

export interface TrackerReply {
  readonly value?: unknown;
  readonly error?: { readonly code: ErrorCode; readonly message: string };
  readonly recorded: readonly RecordedChange[];
  readonly state: TrackerState;
  readonly autorun?: AutorunReport | undefined;
}
