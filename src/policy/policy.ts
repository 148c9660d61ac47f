import type { RoleLists } from "../identity/person-directory.js";
import type { Level } from "./levels.js";
import type { PolicyFile } from "./load/file-schema.js";
import type { RuleSet } from "./rules/rule-set.js";
import type { ArgumentDeclaration, Upstream } from "./upstream/upstream-schema.js";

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

type Table<Name extends keyof PolicyFile> = Readonly<NonNullable<PolicyFile[Name]>>;
/** A table of which every preset gives all keys but the `Optional` ones. */
type Complete<Name extends keyof PolicyFile, Optional extends keyof Table<Name> = never> = Table<Name> &
  Required<Omit<Table<Name>, Optional>>;

/** The merged settings. `load/file-schema.ts` describes each key. Paths of files are absolute here. */
export interface Settings {
  /** The lists from policy files and, separately, the level's own, which decide only the names that those leave open. */
  readonly env: VariableLists & { readonly preset: VariableLists };
  readonly terminal: Complete<"terminal">;
  readonly log: Complete<"log">;
  readonly limits: Complete<"limits", "redis">;
  readonly sandbox: Complete<"sandbox">;
  /** Daemon-wide, and the daemon has the defaults. */
  readonly scratch?: Table<"scratch">;
  readonly ssh: Complete<"ssh", "config">;
  readonly serial: Complete<"serial">;
  readonly console: Table<"console">;
  readonly http: Table<"http">;
  readonly service: Omit<Table<"service">, keyof RoleLists> & RoleLists;
  readonly approval: Complete<"approval", "webhook">;
  readonly audit: Complete<"audit", "retain_days" | "retain_bytes" | "forward_url" | "forward_token_file">;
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
