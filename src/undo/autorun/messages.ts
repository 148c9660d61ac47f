// What the daemon and a tracker tell each other about the files that run later.
import type { GitEdit } from "./git-config.js";
import type { Item } from "./item.js";

/** A time in which no process of an agent has written to a disk. */
export interface QuietPeriod {
  readonly sinceMs: number;
  readonly untilMs: number;
}

/** What is known about a time in which an agent's process may have written. */
export interface Evidence {
  /** An agent's call was waiting for a command, so its client had no reason to write its own settings. */
  readonly isCallWaiting: boolean;
  /** When the earliest command in question started. */
  readonly startedAt?: number;
  readonly quiet?: QuietPeriod;
  /** What a human has just allowed a `command` to write, or else git. */
  readonly approved?: readonly { readonly paths: readonly string[]; readonly command?: string }[];
  /** What a person has said that they are about to save: each file's SHA-256, or none for a deletion. */
  readonly announced?: readonly { readonly path: string; readonly sha256?: string | undefined }[];
  /** What a person's undo has just written. */
  readonly restored?: readonly string[];
  /** No process of an agent has run since. */
  readonly trustedAfterMs?: number;
  /** Mounted read-only for every process of an agent. */
  readonly readOnly?: readonly string[];
  /** Those, and what was mounted until something outside replaced it, which drops a mount. */
  readonly replaced?: readonly string[];
}

/** One file of a change that waits for a human. */
export interface Proposal {
  readonly path: string;
  /** Who would run it. */
  readonly by: string;
  /** What is there while the change is withheld. */
  readonly before?: Item | undefined;
  readonly after?: Item | undefined;
  /** For git's configuration: only these keys are set, whatever else has changed in between. */
  readonly settings?: readonly GitEdit[] | undefined;
  /** It is still in place, and does nothing without one of the others. */
  readonly isDormant?: boolean;
  /** Not redacted. Absent if the change cannot be shown, and so cannot be approved. */
  readonly diff?: string | undefined;
  /** Where the withheld content is kept, from the guard's folder. */
  readonly copy?: string | undefined;
}

export interface GuardReport {
  readonly withheld: readonly Proposal[];
  /** What is not guarded, or could not be put back. */
  readonly problems: readonly string[];
}
