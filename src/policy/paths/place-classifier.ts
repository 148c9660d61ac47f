import { join } from "node:path/posix";
import { PACKAGE_ROOT } from "../../common/package-info.js";
import { hasGap, type Listing, SOME } from "../../shell/word.js";
import type { Facts } from "../facts.js";
import { memoize } from "../memoize.js";
import type { PathEntry, PathLists } from "../policy.js";
import type { Access, PathPlace } from "../rules/rule-schema.js";
import { MAYBE, NO, type Truth, truthOf, YES } from "../truth.js";
import { isWithin, type PathAnchors, PathGlob, PathIndex } from "./path-glob.js";
import { SimulatedDisk } from "./simulated-disk.js";

/** One path that a command touches. */
export interface PathUse {
  /** With symlinks followed. When `unknown`, only a guess. */
  readonly path: string;
  /** As it was spelled, made absolute. */
  readonly spelled: string;
  readonly access: Access;
  readonly many: boolean;
  /** Everything under it is touched too. */
  readonly deep: boolean;
  readonly unknown: boolean;
  readonly remote: boolean;
  /** The line itself made it. */
  readonly isNew: boolean;
  /** The folder from which a relative path, or one with `..`, sets out. */
  readonly from: string | undefined;
  /** For a deletion: the glob or search that gave it. */
  readonly listing?: Listing;
}

export type PathZone = Extract<PathPlace, "workspace" | "disposable" | "scratch" | "writable" | "outside">;

interface ListedGlob {
  readonly entry: PathEntry;
  readonly glob: PathGlob;
}

export interface PathLayout extends PathAnchors {
  readonly own: readonly string[];
  readonly installed: readonly string[];
  readonly lists: Readonly<Record<keyof PathLists, PathIndex<ListedGlob>>>;
}

function buildLayout({ policy, files, ...facts }: Facts): PathLayout {
  const disk = new SimulatedDisk(files);
  const follow = (path: string): string => disk.resolve(path) ?? path;
  const anchors = { home: follow(facts.home), workspace: follow(facts.workspace) };
  // A symlink that an agent could have made must not widen what is writable or disposable.
  const followFixed = (path: string): string =>
    isWithin(path, anchors.home) || isWithin(path, anchors.workspace) ? path : follow(path);
  const listed = (entries: readonly PathEntry[], through: typeof follow): PathIndex<ListedGlob> =>
    new PathIndex(entries.map((entry) => ({ entry, glob: new PathGlob(entry.glob, anchors, true, through) })));
  return {
    ...anchors,
    own: [...new Set([...facts.own, ...facts.own.map(follow)])],
    installed: isWithin(anchors.workspace, PACKAGE_ROOT) ? [] : [PACKAGE_ROOT],
    lists: {
      write: listed(policy.paths.write, followFixed),
      disposable: listed(policy.paths.disposable, followFixed),
      hide: listed(policy.paths.hide, follow),
      read_only: listed(policy.paths.read_only, follow),
    },
  };
}

const layoutsOf = memoize((_: PathLists) => new Map<string, PathLayout>());

/** The folder under which a search, such as `find`, could reach anything. */
function searchRoot(path: string): string | undefined {
  const at = path.indexOf(`/${SOME}/`);
  return at < 0 ? undefined : path.slice(0, at) || "/";
}

/** Says where paths lie. The places themselves are resolved once for each policy, workspace and home. */
export class PlaceClassifier {
  readonly layout: PathLayout;
  private readonly zones = new Map<PathUse, PathZone>();

  constructor(private readonly facts: Facts) {
    const layouts = layoutsOf(facts.policy.paths);
    const key = [facts.workspace, facts.home, ...facts.own].join("\0");
    this.layout = layouts.get(key) ?? buildLayout(facts);
    layouts.set(key, this.layout);
  }

  zoneOf(use: PathUse): PathZone {
    const zone = this.zones.get(use) ?? this.findZone(use);
    this.zones.set(use, zone);
    return zone;
  }

  /** In a remote terminal, the account's home has one name however it is spelled. */
  normalizeRemoteHome(path: string): string {
    const home = this.facts.remoteHomes?.find((folder) => isWithin(path, folder));
    return home === undefined ? path : this.layout.home + path.slice(home.length);
  }

  /** Whether its name alone puts `path` in a scratch or disposable folder. */
  isNamedThrowaway(path: string): boolean {
    const named = this.normalizeRemoteHome(path);
    return this.layout.lists.write.near(named).some(({ glob }) => glob.test(named)) || this.isNamedDisposable(path);
  }

  private isNamedDisposable(relative: string): boolean {
    const path = join(this.layout.workspace, relative);
    return this.layout.lists.disposable.near(path).some(({ glob }) => glob.test(path));
  }

  /** No git can be asked there, so the name counts only below the directory that the command works in. */
  private isRemoteDisposable(path: string, from: string | undefined): boolean {
    if (!this.facts.remoteHomes || from === undefined) return false;
    const folder = this.normalizeRemoteHome(from);
    return folder !== "/" && isWithin(path, folder) && this.isNamedDisposable(path.slice(folder.length));
  }

  /** Whether a path that sets out `from` a folder steps out of a workspace or home that lies in the scratch folder `root`. */
  private stepsOut(from: string | undefined, root: string): boolean {
    const { home, workspace } = this.layout;
    if (from === undefined || from.length <= root.length) return false;
    return [home, workspace].some((place) => isWithin(place, root) && (isWithin(from, place) || isWithin(place, from)));
  }

  /** The most specific place wins, so a workspace or home under /tmp is not scratch, nor is `../other` from there. */
  private findZone({ path, access, deep, remote, isNew: fresh, from }: PathUse): PathZone {
    const { home, workspace, lists } = this.layout;
    const inWorkspace = !remote && isWithin(path, workspace);
    const floor = inWorkspace ? workspace.length : isWithin(path, home) ? home.length : 0;
    const reach = searchRoot(path) ?? (deep || access === "delete" ? path : undefined);
    const overlaps = !inWorkspace && reach !== undefined && (isWithin(workspace, reach) || isWithin(home, reach));
    if (overlaps) return "outside";
    const isScratch = ({ entry, glob }: ListedGlob): boolean => {
      const root = entry.preset ? glob.rootOf(path) : undefined;
      return root !== undefined && root.length > Math.max(floor, 1) && !this.stepsOut(from, root);
    };
    const writable = lists.write.near(path);
    if (writable.some(isScratch)) return "scratch";
    if (remote) return this.isRemoteDisposable(path, from) ? "disposable" : "outside";
    if (path !== workspace && lists.disposable.near(path).some(({ glob }) => glob.test(path))) {
      // Asking git takes milliseconds, and a build deletes hundreds of files that it has just made.
      const isNew = (): boolean => !hasGap(path) && this.facts.exec?.containsOlderWork(path) === false;
      if (access !== "delete" || isNew() || !this.facts.files.tracked(path)) return "disposable";
    }
    if (inWorkspace) return fresh ? "disposable" : "workspace";
    return writable.some(({ entry, glob }) => !entry.preset && glob.test(path)) ? "writable" : "outside";
  }

  /** With `wary`, an unknown path could be anywhere. Otherwise only one that is changed could, and only by zone. */
  isIn(use: PathUse, place: PathPlace, wary: boolean): Truth {
    if (wary && use.unknown) return MAYBE;
    const { home, own, installed } = this.layout;
    switch (place) {
      case "home":
        return truthOf(!use.unknown && isWithin(home, use.path));
      case "hidden":
      case "read_only":
        return Math.max(
          NO,
          ...this.coveringEntries(use, place === "hidden" ? "hide" : place).map(([, truth]) => truth),
        ) as Truth;
      case "own":
      case "installed": {
        // The host of a remote terminal could be this machine.
        const folders =
          place === "own" ? (use.remote && !this.facts.remoteHomes ? [] : own) : use.remote ? [] : installed;
        const inside = folders.some((folder) => isWithin(use.path, folder) || isWithin(use.spelled, folder));
        return this.certainty(use, inside ? YES : use.remote ? NO : this.reaches(use, folders));
      }
      default:
        if (use.unknown) return use.access === "write" || use.access === "delete" ? MAYBE : NO;
        return truthOf(this.zoneOf(use) === place);
    }
  }

  /** The entries of a list that `use` falls under, or that lie in a folder of which it touches everything. */
  coveringEntries(use: PathUse, list: "hide" | "read_only"): [PathEntry, Truth][] {
    const { home, workspace, lists } = this.layout;
    const found: [PathEntry, Truth][] = [];
    const index = lists[list];
    const reach =
      use.unknown || use.access === "name" ? undefined : (searchRoot(use.path) ?? (use.deep ? use.path : undefined));
    let near = index.near(use.path);
    if (use.spelled !== use.path) near = near.concat(index.near(use.spelled));
    if (reach !== undefined) near = near.concat(index.near(reach, true));
    for (const { entry, glob } of near.length > 1 ? new Set(near) : near) {
      let truth: Truth = NO;
      // A folder in which any name at all would be hidden is hidden itself.
      const isEnclosed = list === "hide" && glob.roots.includes(use.path) && glob.test(`${use.path}/${SOME}`);
      if (isEnclosed || glob.test(use.path) || (use.spelled !== use.path && glob.test(use.spelled))) {
        // A level that hides all of home does not hide the workspace or the caches in it.
        const isBlanket = entry.preset && (glob.test(home) || glob.test(workspace));
        truth = truthOf(!isBlanket || this.zoneOf(use) === "outside");
      } else if (use.deep || use.path.includes(SOME)) {
        const isThere = (root: string): boolean =>
          !isWithin(root, workspace) || (!entry.preset && this.facts.files.kind(root) !== "absent");
        truth = this.reaches(use, glob.roots.filter(isThere));
      }
      if (truth !== NO) found.push([entry, this.certainty(use, truth)]);
    }
    return found;
  }

  private reaches(use: PathUse, folders: readonly string[]): Truth {
    if (use.unknown || use.access === "name") return NO;
    if (use.deep && folders.some((folder) => isWithin(folder, use.path))) return YES;
    const root = searchRoot(use.path);
    return root !== undefined && folders.some((folder) => isWithin(folder, root)) ? MAYBE : NO;
  }

  private certainty(use: PathUse, truth: Truth): Truth {
    return use.unknown && truth === YES ? MAYBE : truth;
  }
}
