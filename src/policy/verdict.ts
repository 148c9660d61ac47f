import type { LossTarget } from "./loss-target.js";
import type { Needs } from "./needs.js";
import type { PolicyRequest } from "./request.js";

export type Decision = "allow" | "ask" | "deny";

/** One rule that matched one part of a request. */
export interface Match {
  readonly id: string;
  readonly decision: Decision;
  readonly reason: string;
  readonly hint?: string;
  /** `FILE:LINE` of the rule. */
  readonly source: string;
  /** The risky part, as offsets into the request's `command` or `submitted`. */
  readonly span?: readonly [start: number, end: number];
  /**
   * For an `ask`: the start of the matched command, and the arguments that the rule names. `span` alone may cover a
   * whole script, or omit the input.
   */
  readonly matched?: { readonly command: string; readonly keywords: readonly string[]; readonly input?: string };
  /** The resolved local paths that made the rule match. */
  readonly paths?: readonly string[];
  /** For a connection or a credential: what an approval covers, such as one host and port, whichever program asks. */
  readonly subject?: string;
  /** What the command would destroy. `files` means `paths`; the others are in the repository at `paths[0]`. */
  readonly loses?: "files" | "changes" | "untracked";
  /** For an `ask` with `loses`: where to count the loss. For `files` these cover the whole request, whichever rule matched. */
  readonly targets?: readonly LossTarget[];
  /** It matched because something is unknown until the command runs, so no standing grant may cover it. */
  readonly unsettled?: boolean;
  /** A custom `allow`, which also exempts all of the command's child programs from level high's ask-by-default. */
  readonly liftsTree?: boolean;
  /** For an `ask`: what the command needs beyond the sandbox once it is approved. */
  readonly needs?: Needs;
  /** For an `ask`: how many different people must approve. */
  readonly quorum?: number;
}

declare class Judged {
  private seal: never; // Makes the type nominal, so an object literal or a modified copy is rejected.
}

/** A terminal accepts this instead of a string, so that what was judged is what runs. */
export interface Allowed<R extends PolicyRequest = PolicyRequest> extends Judged {
  readonly decision: "allow";
  readonly request: R;
  readonly rules: readonly Match[];
}

export interface Stopped {
  readonly decision: "ask" | "deny";
  /** Every match, strictest first. */
  readonly rules: readonly [Match, ...Match[]];
}

export type Verdict<R extends PolicyRequest = PolicyRequest> = Allowed<R> | Stopped;
