import type { RoleLists } from "../identity/person-directory.js";
import type { RuleSet } from "./rules/rule-set.js";
import type { ArgumentDeclaration, Upstream } from "./upstream/upstream-schema.js";

export const LEVELS = ["off", "low", "medium", "high"] as const;
export type Level = (typeof LEVELS)[number];

/** One entry of a `[paths]` list, as written: it may start with `~`, and is otherwise relative to the workspace. */
export interface PathEntry {
  readonly glob: string;
  /** `FILE:LINE` */
  readonly source: string;
  /** It comes with the level, not from a person's file. */
  readonly preset: boolean;
}

export interface PathLists {
  readonly write: readonly PathEntry[];
  readonly read_only: readonly PathEntry[];
  readonly hide: readonly PathEntry[];
  readonly disposable: readonly PathEntry[];
}

/** Globs of variable names. */
export interface VariableLists {
  readonly keep: readonly string[];
  readonly drop: readonly string[];
}

export interface Settings {
  /** What people wrote, and apart from it the level's own lists, which decide only the names that those leave open. */
  readonly env: VariableLists & { readonly preset: VariableLists };
  readonly terminal: {
    readonly shell: string;
    readonly cols: number;
    readonly rows: number;
    /** A terminal at its prompt that nobody has used for this long is closed. */
    readonly idle_seconds: number;
  };
  readonly log: { readonly level: "fatal" | "error" | "warn" | "info" | "debug" | "trace" | "silent" };
  readonly limits: {
    readonly calls_per_minute: number;
    readonly execs_per_minute: number;
    readonly exec_burst: number;
    readonly terminals: number;
    readonly pending_approvals: number;
    readonly processes: number;
    readonly memory_mb: number;
    /** Calls a minute for one tool, by its name. */
    readonly tools: Readonly<Record<string, number>>;
    readonly redis?: string;
  };
  readonly sandbox: { readonly backend: "auto" | "landlock" };
  /** Daemon-wide, and the daemon has the defaults. */
  readonly scratch?: { readonly retain_days?: number; readonly retain_bytes?: number };
  readonly ssh: {
    /** `[USER@]HOST[:PORT]`, with wildcards. */
    readonly hosts: readonly string[];
    /** The absolute path of an ssh_config file. */
    readonly config?: string;
  };
  readonly serial: { readonly devices: readonly string[] };
  readonly console: {
    /** `HOST:PORT` on loopback. Without it the daemon chooses. */
    readonly listen?: string;
    /** Its origin behind a proxy. */
    readonly url?: string;
  };
  readonly http: {
    readonly listen?: string;
    readonly url?: string;
    /** Absolute paths. */
    readonly tls_cert?: string;
    readonly tls_key?: string;
    readonly allow_plaintext?: boolean;
    readonly jwt_issuer?: string;
    readonly jwt_audience?: string;
    readonly jwt_keys_url?: string;
    readonly jwt_roles_claim?: string;
    readonly jwt_user_claim?: string;
    readonly workspace?: string;
  };
  readonly service: RoleLists & {
    readonly self_approval?: boolean;
    readonly required?: boolean;
    readonly allow_root?: boolean;
    readonly run_as?: string;
  };
  readonly approval: {
    readonly quorum: number;
    readonly expire_seconds: number;
    readonly unattended: boolean;
    /** Whether an answer in the MCP client's own dialog counts. */
    readonly client_dialog: boolean;
    readonly webhook?: string;
    /** Desktop notices and password dialogs. */
    readonly desktop: boolean;
  };
  readonly audit: {
    /** Each decision reaches the disk before its action starts. */
    readonly sync: boolean;
    readonly recordings: boolean;
    readonly recording_max_bytes: number;
    readonly rotate_bytes: number;
    /** With neither of these, everything is kept. */
    readonly retain_days?: number;
    readonly retain_bytes?: number;
    readonly forward_url?: string;
    /** An absolute path. */
    readonly forward_token_file?: string;
  };
}

/** All layers, merged. It never changes: an edit makes a new one. */
export interface Policy {
  /** Equal for policies of equal effect, and different otherwise, credentials aside. */
  readonly hash: string;
  readonly level: Level;
  readonly settings: Settings;
  readonly paths: PathLists;
  readonly rules: RuleSet;
  /** Apart from `settings`, which are shown and stored, since these hold credentials. */
  readonly upstreams: readonly Upstream[];
  readonly arguments: readonly ArgumentDeclaration[];
  /** The files that were read, in the order of their layers. */
  readonly files: readonly string[];
  /** What a person should know though it loaded, such as the parts of an untrusted project layer that were left out. */
  readonly warnings: readonly string[];
}
