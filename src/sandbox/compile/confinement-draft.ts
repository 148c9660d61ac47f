import { basename } from "node:path";
import type { Environment } from "../../common/locations.js";
import type { Needs } from "../../policy/needs.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import type { Policy } from "../../policy/policy.js";
import { isAbsent, isOwnedByUser, realPathOf, resolveSymlinks } from "../disk.js";
import { PathZones } from "../zones.js";
import { GlobSearch } from "./glob-search.js";
import { type PathRule, type PathRules, pathRulesOf } from "./path-rules.js";

export interface SandboxContext {
  readonly policy: Policy;
  /** The real path at the time when the client connected. */
  readonly workspace: string;
  readonly home: string;
  /** ptygate's state and configuration directories. */
  readonly ownDirectories: readonly string[];
  /** From `ScratchFolders`. */
  readonly scratch: string;
  readonly env: Environment;
}

/** The state that the steps of `compileConfinement` share. */
export class ConfinementDraft {
  readonly zones = new PathZones();
  readonly home: string;
  readonly workspace: string;
  readonly rules: PathRules;
  /** Real paths that a user's own `paths.write` entry names exactly. */
  readonly explicitlyWritable = new Set<string>();
  /** Symlinks to restricted paths that an agent can remove or replace. */
  readonly replaceableSymlinks = new Set<string>();
  readonly gaps: string[] = [];
  readonly searches = new Map<string, GlobSearch>();

  constructor(
    readonly context: SandboxContext,
    readonly hasMounts: boolean,
    readonly needs: Needs,
  ) {
    this.home = realPathOf(context.home) ?? context.home;
    this.workspace = context.workspace;
    this.rules = pathRulesOf(context.policy, this);
  }

  isWritable(path: string): boolean {
    return this.zones.accessAt(path) === "write";
  }

  /** Each root has its own budget, so a flood of files under one cannot leave another's paths unprotected. */
  searchOf(root: string): GlobSearch {
    const search = this.searches.get(root) ?? new GlobSearch();
    this.searches.set(root, search);
    return search;
  }

  /** With `isShallow`, `**` descends only into the directories that the glob names. */
  find({ glob, text }: PathRule, isShallow = false): string[] {
    const shouldEnter = (directory: string): boolean =>
      isShallow
        ? text.includes(basename(directory).replace(/^\./, ""))
        : basename(directory) !== ".git" &&
          !this.rules.disposable.some((rule) => rule.preset && rule.glob.test(directory));
    return this.searchOf(glob.roots[0] ?? "/").find(glob, shouldEnter);
  }

  /** The real paths that must be restricted in order to restrict `paths`. */
  targetsOf(paths: readonly string[]): string[] {
    return paths.flatMap((path) => {
      if (isAbsent(path)) return [];
      const { end, real, symlinks } = resolveSymlinks(path);
      const replaceable = symlinks.filter((symlink) => this.isWritable(symlink));
      for (const symlink of replaceable) this.replaceableSymlinks.add(symlink);
      if (end === "absent" || (end === "closed" && !isOwnedByUser(real))) return [];
      // An agent may have made the symlink, and must not be able to hide the workspace from later terminals with it.
      return replaceable.length > 0 && isWithin(this.workspace, real) ? [] : [real];
    });
  }
}
