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
  /** Its real path, as it was when the client came. */
  readonly workspace: string;
  readonly home: string;
  /** ptygate's state and configuration folders. */
  readonly ownDirectories: readonly string[];
  /** From `ScratchFolders`. */
  readonly scratch: string;
  readonly env: Environment;
}

/** A sandbox in the making: what the steps of `compileConfinement` share. */
export class ConfinementDraft {
  readonly zones = new PathZones();
  readonly home: string;
  readonly workspace: string;
  readonly rules: PathRules;
  /** Real paths that a person made writable by name. */
  readonly explicitlyWritable = new Set<string>();
  /** Links that lead to something restricted, and that an agent can remove or replace. */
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

  /** Each root has a budget of its own, so that a flood of files in one place uncovers nothing in another. */
  searchOf(root: string): GlobSearch {
    const search = this.searches.get(root) ?? new GlobSearch();
    this.searches.set(root, search);
    return search;
  }

  /** With `isShallow`, `**` leads only through the folders that the glob itself names. */
  find({ glob, text }: PathRule, isShallow = false): string[] {
    const enters = (folder: string): boolean =>
      isShallow
        ? text.includes(basename(folder).replace(/^\./, ""))
        : basename(folder) !== ".git" && !this.rules.disposable.some((rule) => rule.preset && rule.glob.test(folder));
    return this.searchOf(glob.roots[0] ?? "/").find(glob, enters);
  }

  /** The real paths on which a restriction of `paths` has to lie. */
  targetsOf(paths: readonly string[]): string[] {
    return paths.flatMap((path) => {
      if (isAbsent(path)) return [];
      const { end, real, symlinks: links } = resolveSymlinks(path);
      const loose = links.filter((link) => this.isWritable(link));
      for (const link of loose) this.replaceableSymlinks.add(link);
      if (end === "absent" || (end === "closed" && !isOwnedByUser(real))) return [];
      // An agent may have made the link, and must not take the workspace from later terminals with it.
      return loose.length > 0 && isWithin(this.workspace, real) ? [] : [real];
    });
  }
}
