import type { RoleLists } from "../identity/person-directory.js";
import type { Level } from "./levels.js";
import type { PolicyFile } from "./load/policy-schema.js";
import type { RuleSet } from "./rules/rule-set.js";
import type { ArgumentDeclaration, Upstream } from "./upstream/upstream-schema.js";

/** One entry of a `[paths]` list, as written: it may start with `~`, and is otherwise relative to the workspace. */
export interface PathEntry {
  readonly glob: string;
  /** `FILE:LINE` */
  readonly source: string;
  /** It comes from the level's preset, not from a custom file. */
  readonly preset: boolean;
}

export interface PathLists {
  readonly write: readonly PathEntry[];
  readonly read_only: readonly PathEntry[];
  readonly hide: readonly PathEntry[];
  readonly disposable: readonly PathEntry[];
}

/** One entry of a `[network]` list. */
export interface HostEntry extends Omit<PathEntry, "glob"> {
  /** In the normal form of `network/host-pattern.ts`. */
  readonly pattern: string;
}

export interface NetworkLists {
  readonly allow: readonly HostEntry[];
  readonly deny: readonly HostEntry[];
  /** `*` is allowed, and no entry or rule could stop a connection. */
  readonly allowsAll: boolean;
}

/** A `[credential.NAME]`. Its value is in the client's variable `env`, and never in the policy. */
export interface PolicyCredential {
  readonly name: string;
  readonly env: string;
  /** Host patterns, in normal form. */
  readonly hosts: readonly string[];
  /** `FILE:LINE` */
  readonly source: string;
}

/** Globs of variable names. */
export interface VariableLists {
  readonly keep: readonly string[];
  readonly drop: readonly string[];
}

type Table<Name extends keyof PolicyFile> = Readonly<NonNullable<PolicyFile[Name]>>;
/** A table in which every preset gives all keys except the `Optional` ones. */
type Complete<Name extends keyof PolicyFile, Optional extends keyof Table<Name> = never> = Table<Name> &
  Required<Omit<Table<Name>, Optional>>;

/** The merged settings. `load/file-schema.ts` describes each key. File paths are absolute here. */
export interface Settings {
  /** The custom lists, and the preset's, which decide only the names that the custom lists do not match. */
  readonly env: VariableLists & { readonly preset: VariableLists };
  readonly terminal: Complete<"terminal">;
  readonly log: Complete<"log">;
  readonly limits: Complete<"limits", "redis">;
  readonly sandbox: Complete<"sandbox">;
  /** Daemon-wide, and the daemon has the defaults. */
  readonly scratch?: Table<"scratch">;
  readonly undo: Complete<"undo">;
  readonly ssh: Complete<"ssh", "config">;
  readonly serial: Complete<"serial">;
  readonly console: Table<"console">;
  readonly http: Table<"http">;
  readonly service: Omit<Table<"service">, keyof RoleLists> & RoleLists;
  readonly approval: Complete<"approval", "webhook">;
  readonly audit: Complete<"audit", "retain_days" | "retain_bytes" | "forward_url" | "forward_token_file">;
}

/** All layers, merged. Immutable: an edit creates a new one. */
export interface Policy {
  /** Equal exactly when two policies have the same effect, ignoring upstream servers' secrets. */
  readonly hash: string;
  readonly level: Level;
  /** The system's layer has `locked = true`. */
  readonly isLocked?: boolean;
  readonly settings: Settings;
  readonly paths: PathLists;
  readonly network: NetworkLists;
  readonly credentials: readonly PolicyCredential[];
  readonly rules: RuleSet;
  /** These contain credentials, so they are separate from `settings`, which are shown and stored. */
  readonly upstreams: readonly Upstream[];
  readonly arguments: readonly ArgumentDeclaration[];
  /** The files that were read, in the order of their layers. */
  readonly files: readonly string[];
  /** Problems that did not prevent loading, such as ignored statements of an untrusted project layer. */
  readonly warnings: readonly string[];
}
