import { basename } from "node:path";
import type { Environment } from "../common/locations.js";
import { isWithin } from "../policy/judging/path-glob.js";
import type { Needs } from "../policy/needs.js";
import type { Policy } from "../policy/policy.js";
import { isAbsent, isOurs, realPathOf, routeOf } from "./disk.js";
import { type PathRule, type PathRules, pathRulesOf } from "./path-rules.js";
import { Search } from "./search.js";
import { Zones } from "./zones.js";

export interface Site {
  readonly policy: Policy;
  /** Its real path, as it was when the client came. */
  readonly workspace: string;
  readonly home: string;
  /** ptygate's state and configuration folders. */
  readonly own: readonly string[];
  /** From `ScratchFolders`. */
  readonly scratch: string;
  readonly env: Environment;
}

/** A sandbox in the making: what the steps of `compileConfinement` share. */
export class Draft {
  readonly zones = new Zones();
  readonly home: string;
  readonly workspace: string;
  readonly rules: PathRules;
  /** Real paths that a person made writable by name. */
  readonly named = new Set<string>();
  /** Links that lead to something restricted, and that an agent can remove or replace. */
  readonly looseLinks = new Set<string>();
  readonly gaps: string[] = [];
  readonly searches = new Map<string, Search>();

  constructor(
    readonly site: Site,
    readonly hasMounts: boolean,
    readonly needs: Needs,
  ) {
    this.home = realPathOf(site.home) ?? site.home;
    this.workspace = site.workspace;
    this.rules = pathRulesOf(site.policy, this);
  }

  isWritable(path: string): boolean {
    return this.zones.accessAt(path) === "write";
  }

  /** Each root has a budget of its own, so that a flood of files in one place uncovers nothing in another. */
  searchOf(root: string): Search {
    const search = this.searches.get(root) ?? new Search();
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
      const { end, real, links } = routeOf(path);
      const loose = links.filter((link) => this.isWritable(link));
      for (const link of loose) this.looseLinks.add(link);
      if (end === "absent" || (end === "closed" && !isOurs(real))) return [];
      // An agent may have made the link, and must not take the workspace from later terminals with it.
      return loose.length > 0 && isWithin(this.workspace, real) ? [] : [real];
    });
  }
}
