import type { Limits } from "../shell/limits.js";
import type { Policy } from "./policy.js";
import type { Destination } from "./request.js";
import type { Match } from "./verdict.js";

/** The judge's only access to the disk, implemented in `host/`. Paths are absolute. No method throws. */
export interface FileFacts {
  /** Like lstat(2): a final symlink is not followed. */
  kind(path: string): "file" | "folder" | "link" | "absent";
  /** Like readlink(2). */
  target(link: string): string | undefined;
  /** The names in a directory, for expanding globs. Undefined if there are too many. */
  names(directory: string): readonly string[] | undefined;
  /** Whether git tracks `path` or anything under it. True if that cannot be determined. */
  tracked(path: string): boolean;
  /** Translates a path inside a sandbox to the path on the host. */
  onHost?(path: string): string;
}

/** What a wrapped client's profile gives it. */
export interface AgentFacts {
  /** Its installation and the user's settings for it, also where home is hidden. */
  readonly readable: readonly string[];
  /** Its private state, which counts as scratch. */
  readonly writable: readonly string[];
  /** Set only for the client's own processes, and not for the commands that they start. */
  hostRole?(destination: Destination): "service" | "telemetry" | undefined;
}

/** What is known about a program held at the exec gate. */
export interface ExecFacts {
  /** Whether the program is confined, and the path is that of a file which a broker has made for a sandbox. */
  isBrokerFile?(path: string): boolean;
  /** The agent's command that started the program. */
  readonly command: string;
  /** A sandbox limits what the program can reach, or a human has approved running without one. */
  readonly isShielded: boolean;
  /** Whether the program can change `path` or, with `orBelow`, anything under it. */
  canChange(path: string, orBelow?: boolean): boolean;
  /** Whether `path` is or contains a file that is older than the command. */
  containsOlderWork(path: string): boolean;
  /** Older files that the command has deleted one at a time without naming them. The judge adds to this set. */
  readonly deletedSingly: Set<string>;
  /** The variables that differ from the terminal's initial environment. */
  variables(): readonly (readonly [name: string, value: string])[];
}

export interface PackageSource extends Destination {
  /** The file or command that names it. */
  readonly source: string;
}

/** Everything besides the request that a verdict depends on. */
export interface Facts {
  readonly policy: Policy;
  readonly workspace: string;
  readonly home: string;
  /** The terminal's working directory. For a remote terminal, what its shell reports, or empty. */
  readonly cwd: string;
  readonly principal: string;
  /** ptygate's state and configuration directories. */
  readonly own: readonly string[];
  readonly files: FileFacts;
  /** The stages after the text check: the exec gate, or gate and sandbox. They decide the unknowns that they can see. */
  readonly backing?: "gate" | "sandbox";
  readonly exec?: ExecFacts;
  readonly agent?: AgentFacts;
  /** For a connection: the hosts in the user's own package manager settings. They count as shipped `allow` entries. */
  readonly packageSources?: readonly PackageSource[];
  /** Replaces the built-in limits. */
  readonly limits?: Limits;
  /** Set by the judge for a remote terminal: the likely paths of the account's home. */
  readonly remoteHomes?: readonly string[];
  /** An approved `ask` is still listed, but no longer stops the request. A `deny` cannot be approved. */
  readonly approved?: (match: Match) => boolean;
}
