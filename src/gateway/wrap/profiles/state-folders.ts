// The client's state, in a private folder for each workspace. Nothing in it is ever copied back to the user's own.
import { mkdirSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import picomatch from "picomatch";
import { digestOf } from "../../../common/digests.js";
import { GateError, tryOrUndefined } from "../../../common/errors.js";
import { makePrivateDirectory } from "../../../common/fs/private-files.js";
import { pathOf } from "../../../credentials/tokens/owner-files.js";
import { namesIn, realPathOf, resolveSymlinks, statsOf } from "../../../sandbox/disk.js";
import { OpenFolder } from "./open-folder.js";
import type { AgentProfile, FolderEntry } from "./profile-schema.js";
import { type ProfileSetup, type ProfileSite, showablePath } from "./profile-site.js";

/** Not under ptygate's state folder, which no sandbox sees and a service's users cannot enter. */
const PARENT = "ptygate-wrap";
/** Claude Code shortens a longer name with a hash of its own. */
const MAX_SLUG_CHARS = 200;

export interface StateFolder {
  readonly entry: Omit<FolderEntry, "source"> & { readonly borrow?: readonly string[] };
  /** The user's own. */
  readonly real: string;
  /** The only part that the agent can write. */
  readonly private: string;
}

const dataHomeOf = ({ owner }: ProfileSite): string =>
  pathOf(owner, "$XDG_DATA_HOME") ?? join(owner.home, ".local/share");

/** Makes the folder for this workspace and profile. Only the daemon writes directly in it. */
export function privateRootOf(site: ProfileSite, name: string): string {
  const { workspace, agentCanChange } = site.owner;
  const label = basename(workspace).replace(/\W+/g, "-").slice(0, 24);
  const path = join(dataHomeOf(site), PARENT, name, `${label}-${digestOf(workspace).slice(0, 12)}`);
  const symlink = resolveSymlinks(path).symlinks.find((one) => site.zones.isInWritableZone(one));
  if (symlink && agentCanChange(path)) {
    throw new GateError("unavailable", {
      what: "Nothing was started.",
      why: `The client's state would be kept behind ${symlink}, a symlink that an agent can change.`,
      next: "Start it in a project's folder, or set XDG_DATA_HOME to a folder outside the workspace.",
    });
  }
  makePrivateDirectory(path);
  return realPathOf(path) ?? path;
}

export function stateFolderOf(
  { owner }: ProfileSite,
  root: string,
  id: string,
  entry: StateFolder["entry"],
): StateFolder {
  const named = pathOf(owner, `$${entry.variable}`) ?? pathOf(owner, entry.default) ?? owner.home;
  const real = join(realPathOf(named) ?? named, entry.inside ?? "");
  return { entry, real, private: join(root, id, entry.inside ?? "") };
}

export const stateFoldersOf = (site: ProfileSite, { folder }: AgentProfile, root: string): Map<string, StateFolder> =>
  new Map(Object.entries(folder).map(([id, entry]) => [id, stateFolderOf(site, root, id, entry)]));

/** The paths in `folder`, relative to it, that these patterns match. Only a pattern's last part can be a glob. */
export const matchesIn = (folder: string, patterns: readonly string[] = []): string[] =>
  patterns.flatMap((pattern) => {
    const isMatch = picomatch(basename(pattern));
    const names = namesIn(join(folder, dirname(pattern))).filter((name) => isMatch(name));
    return names.map((name) => join(dirname(pattern), name));
  });

/** A link whose target has gone, or is hidden, would keep a program from making that name itself. */
function showLinks(top: OpenFolder, links: ReadonlyMap<string, string>, isOurs: (target: string) => boolean): void {
  for (const path of new Set([".", ...[...links.keys()].map(dirname)])) {
    top.inside(path, (folder) => {
      for (const name of folder.symlinks())
        if (!links.has(join(path, name)) && isOurs(folder.targetOf(name) ?? "")) folder.remove(name);
      for (const [link, target] of links) if (dirname(link) === path) folder.link(basename(link), target);
    });
  }
}

class FolderLinks {
  readonly links = new Map<string, string>();

  constructor(
    private readonly site: ProfileSite,
    private readonly real: string,
    private readonly setup: ProfileSetup,
  ) {}

  /** Read-only, also where home is hidden. */
  show(patterns: readonly string[] | undefined, except: readonly string[] = []): void {
    for (const name of matchesIn(this.real, patterns).filter((one) => !except.includes(one))) {
      const target = showablePath(this.site, join(this.real, name));
      if (!target) continue;
      this.links.set(name, target);
      if (!this.site.zones.isVisible(target)) this.setup.read.push(target);
      if (target !== join(this.real, name)) this.setup.aliases.set(join(this.real, name), target);
    }
  }

  /** Other programs' entries, with the rights that a terminal has to them. */
  borrow(patterns: readonly string[] | undefined, except: readonly string[]): void {
    for (const name of matchesIn(this.real, patterns).filter((one) => !except.includes(one)))
      if (this.site.zones.isVisible(join(this.real, name))) this.links.set(name, join(this.real, name));
  }

  /** Plain data of this project, which the agent writes in the user's own folder. Returns those folders. */
  share(patterns: readonly string[] = []): string[] {
    const slug = this.site.cwd.replace(/[^a-zA-Z0-9]/g, "-");
    if (slug.length > MAX_SLUG_CHARS) return [];
    return patterns.flatMap((pattern) => {
      const name = pattern.replace("<slug>", slug);
      const path = join(this.real, name);
      if (this.site.owner.agentCanChange(dirname(path))) this.links.set(name, path);
      else tryOrUndefined(() => mkdirSync(path, { recursive: true, mode: 0o700 }));
      const target = this.links.has(name) ? undefined : realPathOf(path);
      if (!target) return [];
      this.links.set(name, target);
      this.setup.write.push(target);
      return [target];
    });
  }
}

/** `copies` are the names that hold copies instead of links. Returns the user's folders that the agent can write. */
export function showFolder(
  site: ProfileSite,
  root: string,
  { entry, real, private: path }: StateFolder,
  copies: readonly string[],
  setup: ProfileSetup,
): string[] {
  const own = new FolderLinks(site, real, setup);
  own.borrow(entry.borrow, copies);
  own.show(entry.link, copies);
  const shared = own.share(entry.shared);
  const named = entry.inside ? dirname(path) : path;
  OpenFolder.with(root, (top) => {
    const isStale = (target: string): boolean => target.startsWith(`${real}/`) || !statsOf(target);
    top.inside(relative(root, path), (folder) => showLinks(folder, own.links, isStale));
    if (!entry.inside) return;
    // The commands that the client starts inherit the variable, and look there for their own files.
    const siblings = new FolderLinks(site, dirname(real), setup);
    if (entry.variable.startsWith("XDG_")) siblings.borrow(["*"], [entry.inside, PARENT]);
    siblings.show(entry.beside);
    top.inside(relative(root, named), (folder) => showLinks(folder, siblings.links, () => true));
  });
  setup.env[entry.variable] = named;
  setup.write.push(path);
  return shared;
}
