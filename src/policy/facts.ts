import type { Limits } from "../shell/limits.js";
import type { Policy } from "./policy.js";
import type { Match } from "./verdict.js";

/** What judging may ask of the disk. Paths are absolute. No method throws. */
export interface FileFacts {
  /** What the entry itself is, a last symlink not followed. */
  kind(path: string): "file" | "folder" | "link" | "absent";
  /** Where a symlink points, as it was written. */
  target(link: string): string | undefined;
  /** The names in a folder, for expanding globs. Undefined when there are too many to look at. */
  names(folder: string): readonly string[] | undefined;
  /** Whether git tracks `path` or anything under it. True when that cannot be found out. */
  tracked(path: string): boolean;
  /** Where the machine keeps a path, if a sandbox shows it elsewhere. */
  onHost?(path: string): string;
}

/** What is known of a program's surroundings at the exec gate. */
export interface ExecFacts {
  /** What the agent typed that led to it. */
  readonly command: string;
  /** A sandbox decides what it can reach, or a human has chosen to do without one. */
  readonly isShielded: boolean;
  /** Whether it can change `path` or, with `orBelow`, anything under that. */
  canChange(path: string, orBelow?: boolean): boolean;
  /** Whether `path` is or holds a file that is older than the command. */
  containsOlderWork(path: string): boolean;
  /** The older files that the command has deleted one at a time, unnamed. Judging adds to it. */
  readonly deletedSingly: Set<string>;
  /** Those that differ from what the terminal began with. */
  variables(): readonly (readonly [name: string, value: string])[];
}

/** Everything beside the request that a verdict depends on. */
export interface Facts {
  readonly policy: Policy;
  readonly workspace: string;
  readonly home: string;
  /** The terminal's directory. For a remote one, what the far side reports, or empty. */
  readonly cwd: string;
  readonly principal: string;
  /** ptygate's state and configuration folders. */
  readonly own: readonly string[];
  readonly files: FileFacts;
  /** What holds below the text: the exec gate, or that and a sandbox. Unknowns that they will settle are left to them. */
  readonly backing?: "gate" | "sandbox";
  readonly exec?: ExecFacts;
  /** In place of the built-in ones. */
  readonly limits?: Limits;
  /** Set by judging, for a remote terminal: the paths that the account's home is likely to have. */
  readonly remoteHomes?: readonly string[];
  /** An `ask` for which this is true is still listed, and no longer stops the request. It never lifts a `deny`. */
  readonly approved?: (match: Match) => boolean;
}
