import { listOf, type NeedsDefinition } from "./rules/rule-schema.js";

/** What an approved command must have beyond the sandbox. */
export interface Needs {
  /** Credentials and sockets, as written: a path may start with `~`, or be `$NAME`. */
  readonly read: readonly string[];
  readonly write: readonly string[];
  /** Where the command itself says that it changes something. What is hidden in there stays hidden. */
  readonly changed: readonly string[];
  /** Globs of dropped variables. */
  readonly env: readonly string[];
  /** It pushes, perhaps to a repository on this machine. */
  readonly remotes: boolean;
  readonly network: boolean;
  /** No sandbox would do. */
  readonly unconfined: boolean;
  /** It gains its rights from a setuid program, which the exec gate rules out. */
  readonly setuid: boolean;
}

export function joinNeeds(all: readonly ((NeedsDefinition & Partial<Pick<Needs, "changed">>) | Needs)[]): Needs {
  const list = (key: "read" | "write" | "changed" | "env"): string[] => [
    ...new Set(all.flatMap((needs) => listOf<string>(needs[key]))),
  ];
  const flag = (key: "remotes" | "network" | "unconfined" | "setuid"): boolean => all.some((needs) => needs[key]);
  return {
    read: list("read"),
    write: list("write"),
    changed: list("changed"),
    env: list("env"),
    remotes: flag("remotes"),
    network: flag("network"),
    unconfined: flag("unconfined"),
    setuid: flag("setuid"),
  };
}

export const NO_NEEDS: Needs = joinNeeds([]);
