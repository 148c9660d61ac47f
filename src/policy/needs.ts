import { listOf, type NeedsDefinition } from "./rules/rule-schema.js";

/** What an approved command needs beyond the sandbox. */
export interface Needs {
  /** Credentials and sockets, as written: a path may start with `~`, or be `$NAME`. */
  readonly read: readonly string[];
  readonly write: readonly string[];
  /** The paths that the command line says it changes. Hidden paths inside them stay hidden. */
  readonly changed: readonly string[];
  /** Globs of dropped variables. */
  readonly env: readonly string[];
  /** The names of the brokered tokens whose use its approval covers. */
  readonly token: readonly string[];
  /** The command pushes, perhaps to a repository on this machine. */
  readonly remotes: boolean;
  readonly network: boolean;
  /** The command cannot work in any sandbox. */
  readonly unconfined: boolean;
  /** The command gets its privileges from a setuid program, which cannot run under the exec gate. */
  readonly setuid: boolean;
}

export function joinNeeds(all: readonly ((NeedsDefinition & Partial<Pick<Needs, "changed">>) | Needs)[]): Needs {
  const list = (key: "read" | "write" | "changed" | "env" | "token"): string[] => [
    ...new Set(all.flatMap((needs) => listOf<string>(needs[key]))),
  ];
  const flag = (key: "remotes" | "network" | "unconfined" | "setuid"): boolean => all.some((needs) => needs[key]);
  return {
    read: list("read"),
    write: list("write"),
    changed: list("changed"),
    env: list("env"),
    token: list("token"),
    remotes: flag("remotes"),
    network: flag("network"),
    unconfined: flag("unconfined"),
    setuid: flag("setuid"),
  };
}

export const NO_NEEDS: Needs = joinNeeds([]);
