import { join } from "node:path/posix";
import { PACKAGE_ROOT } from "../../common/package-info.js";
import { hasGap, type Listing, SOME } from "../../shell/word.js";
import type { Facts } from "../facts.js";
import { memoize } from "../memoize.js";
import type { PathEntry, PathLists } from "../policy.js";
import type { Access, PathPlace } from "../rules/rule-schema.js";
import { anyOf, MAYBE, NO, type Truth, truthOf, YES } from "../truth.js";
import { isWithin, type PathAnchors, PathGlob, PathIndex } from "./path-glob.js";
import { SimulatedDisk } from "./simulated-disk.js";

/** One path that a command touches. */
export interface PathUse {
  /** With symlinks resolved. If `unknown`, only a guess. */
  readonly path: string;
  /** As written, made absolute. */
  readonly spelled: string;
  readonly access: Access;
  readonly many: boolean;
  /** Everything under it is touched too. */
  readonly deep: boolean;
  readonly unknown: boolean;
  readonly remote: boolean;
  /** The line itself created it. */
  readonly isNew: boolean;
  /** The directory where a relative path, or one with `..`, starts. */
  readonly from: string | undefined;
  /** For a deletion: the glob or search that produced it. */
  readonly listing?: Listing;
}

export const matchesUse = (glob: PathGlob, { path, spelled }: PathUse): boolean =>
  glob.test(path) || (spelled !== path && glob.test(spelled));

export type PathRegion = Extract<PathPlace, "workspace" | "disposable" | "scratch" | "writable" | "outside">;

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
  // A symlink that an agent could have created must not extend what is writable or disposable.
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

/** The directory under which a search, such as `find`, could reach anything. */
function searchRoot(path: string): string | undefined {
  const at = path.indexOf(`/${SOME}/`);
  return at < 0 ? undefined : path.slice(0, at) || "/";
}

/** An unknown path is only a guess, so it never matches for certain. */
const discountUnknown = (use: PathUse, truth: Truth): Truth => (use.unknown && truth === YES ? MAYBE : truth);

/** Decides which places a path is in. The places themselves are resolved once for each policy, workspace and home. */
export class PlaceClassifier {
  readonly layout: PathLayout;
  private readonly zones = new Map<PathUse, PathRegion>();

  constructor(private readonly facts: Facts) {
    const layouts = layoutsOf(facts.policy.paths);
    const key = [facts.workspace, facts.home, ...facts.own].join("\0");
    this.layout = layouts.get(key) ?? buildLayout(facts);
    layouts.set(key, this.layout);
  }

  zoneOf(use: PathUse): PathRegion {
    const zone = this.zones.get(use) ?? this.findZone(use);
    this.zones.set(use, zone);
    return zone;
  }

  /** In a remote terminal, maps each likely path of the account's home to one name. */
  normalizeRemoteHome(path: string): string {
    const home = this.facts.remoteHomes?.find((directory) => isWithin(path, directory));
    return home === undefined ? path : this.layout.home + path.slice(home.length);
  }

  /** Whether its name alone puts `path` in a scratch or disposable directory. */
  isNamedThrowaway(path: string): boolean {
    const named = this.normalizeRemoteHome(path);
    return this.layout.lists.write.near(named).some(({ glob }) => glob.test(named)) || this.isNamedDisposable(path);
  }

  private isNamedDisposable(relative: string): boolean {
    const path = join(this.layout.workspace, relative);
    return this.layout.lists.disposable.near(path).some(({ glob }) => glob.test(path));
  }

  /** git cannot be queried remotely, so a disposable name counts only below the command's working directory. */
  private isRemoteDisposable(path: string, from: string | undefined): boolean {
    if (!this.facts.remoteHomes || from === undefined) return false;
    const directory = this.normalizeRemoteHome(from);
    return directory !== "/" && isWithin(path, directory) && this.isNamedDisposable(path.slice(directory.length));
  }

  /** Whether a path that starts at `from` leaves a workspace or home that is inside the scratch directory `root`. */
  private stepsOut(from: string | undefined, root: string): boolean {
    const { home, workspace } = this.layout;
    if (from === undefined || from.length <= root.length) return false;
    return [home, workspace].some((place) => isWithin(place, root) && (isWithin(from, place) || isWithin(place, from)));
  }

  /** The most specific place wins, so a workspace or home under /tmp is not scratch, nor is `../other` from there. */
  private findZone({ path, access, deep, remote, isNew, from }: PathUse): PathRegion {
    const { home, workspace, lists } = this.layout;
    const inWorkspace = !remote && isWithin(path, workspace);
    const floor = inWorkspace ? workspace.length : isWithin(path, home) ? home.length : 0;
    const reach = searchRoot(path) ?? (deep || access === "delete" ? path : undefined);
    const overlaps = !inWorkspace && reach !== undefined && (isWithin(workspace, reach) || isWithin(home, reach));
    if (overlaps) return "outside";
    if (!remote && this.facts.agent?.writable.some((root) => isWithin(path, root))) return "scratch";
    const isScratch = ({ entry, glob }: ListedGlob): boolean => {
      const root = entry.preset ? glob.rootOf(path) : undefined;
      return root !== undefined && root.length > Math.max(floor, 1) && !this.stepsOut(from, root);
    };
    const writable = lists.write.near(path);
    if (writable.some(isScratch)) return "scratch";
    if (remote) return this.isRemoteDisposable(path, from) ? "disposable" : "outside";
    if (path !== workspace && lists.disposable.near(path).some(({ glob }) => glob.test(path))) {
      // Querying git takes milliseconds, and a build deletes hundreds of files that it has just created.
      const isFromThisCommand = (): boolean => !hasGap(path) && this.facts.exec?.containsOlderWork(path) === false;
      if (access !== "delete" || isFromThisCommand() || !this.facts.files.tracked(path)) return "disposable";
    }
    if (inWorkspace) return isNew ? "disposable" : "workspace";
    return writable.some(({ entry, glob }) => !entry.preset && glob.test(path)) ? "writable" : "outside";
  }

  /** Without `unknownPathsMatch`, an unknown path may be in any zone only if it is changed. */
  isIn(use: PathUse, place: PathPlace, unknownPathsMatch: boolean): Truth {
    if (unknownPathsMatch && use.unknown) return MAYBE;
    const { home, own, installed } = this.layout;
    switch (place) {
      case "home":
        return truthOf(!use.unknown && isWithin(home, use.path));
      case "hidden":
      case "read_only":
        return anyOf(this.coveringEntries(use, place === "hidden" ? "hide" : place), ([, truth]) => truth);
      case "own":
      case "installed": {
        const isRead = use.access !== "write" && use.access !== "delete" && !use.unknown;
        if (place === "own" && isRead && this.facts.exec?.isBrokerFile?.(use.path)) return NO;
        // The host of a remote terminal could be this machine.
        const directories =
          place === "own" ? (use.remote && !this.facts.remoteHomes ? [] : own) : use.remote ? [] : installed;
        const inside = directories.some(
          (directory) => isWithin(use.path, directory) || isWithin(use.spelled, directory),
        );
        return discountUnknown(use, inside ? YES : use.remote ? NO : this.reaches(use, directories));
      }
      default:
        if (use.unknown) return use.access === "write" || use.access === "delete" ? MAYBE : NO;
        return truthOf(this.zoneOf(use) === place);
    }
  }

  /** The list's entries that cover `use`, or that are inside a directory that it touches recursively. */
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
      // A directory in which every name would be hidden is itself hidden.
      const isEnclosed = list === "hide" && glob.roots.includes(use.path) && glob.test(`${use.path}/${SOME}`);
      if (isEnclosed || matchesUse(glob, use)) {
        // A level that hides all of home does not hide the workspace or the caches in it.
        const isBlanket = entry.preset && (glob.test(home) || glob.test(workspace));
        const isShown = this.facts.agent?.readable.some((root) => isWithin(use.path, root));
        truth = truthOf(!isBlanket || (this.zoneOf(use) === "outside" && !isShown));
      } else if (use.deep || use.path.includes(SOME)) {
        const exists = (root: string): boolean =>
          !isWithin(root, workspace) || (!entry.preset && this.facts.files.kind(root) !== "absent");
        truth = this.reaches(use, glob.roots.filter(exists));
      }
      if (truth !== NO) found.push([entry, discountUnknown(use, truth)]);
    }
    return found;
  }

  private reaches(use: PathUse, directories: readonly string[]): Truth {
    if (use.unknown || use.access === "name") return NO;
    if (use.deep && directories.some((directory) => isWithin(directory, use.path))) return YES;
    const root = searchRoot(use.path);
    return root !== undefined && directories.some((directory) => isWithin(directory, root)) ? MAYBE : NO;
  }
}
