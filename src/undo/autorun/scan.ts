// Finds the guarded files the way their readers would: through symlinks, `.git` files, includes and core.hooksPath.
import type { BigIntStats } from "node:fs";
import { dirname, join, relative } from "node:path";
import { nameFromBytes } from "../../common/fs/file-names.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import { DiskView } from "./disk-view.js";
import { gitSettingsOf } from "./git-config.js";
import { bytesOf, contentOf, type Item } from "./item.js";
import { catalog, type Pattern, type Role } from "./roles.js";

/** Past this many entries, a listed folder's subfolders are left out. Its own files never are. */
export const MAX_ENTRIES = 2000;
/** In base64, and for each role, so that a flood of one kind of file leaves the others guarded. */
const MAX_BYTES = 16 * 1024 * 1024;
/** The kernel's limit for symlinks, and above git's for includes. */
const MAX_ROUTE = 40;
const MAX_ROUTES = 8;
const PATH_MAX = process.platform === "linux" ? 4096 : 1024;
const ANY_NAME = /^/;
const NOT_SAMPLE = /^(?!.*\.sample$)/s;
const LEADS_ELSEWHERE = /hookspath|include|worktree/i;

export interface Guarded {
  readonly item: Item;
  /** Its path from the project that it belongs to. */
  readonly name: string;
  readonly project: string;
  readonly roles: Role[];
  readonly stats: BigIntStats | undefined;
  /** Each way to it, as the symlinks and git files that are followed. */
  readonly routes: (readonly string[])[];
  /** It only leads to a folder, and matters if something there does. With `exists`, its content is of no account. */
  pointer?: "target" | "exists";
  /** It points outside the guarded folders. */
  pointsOutside?: boolean;
}

interface Place {
  /** With no symlink in it. */
  readonly path: string;
  readonly stats?: BigIntStats;
  readonly via: readonly string[];
}

export class Scan {
  /** By real path. */
  readonly found = new Map<string, Guarded>();
  /** The git directory of each work tree. */
  readonly repositories = new Map<string, string>();
  /** The folders that had something to look at. */
  readonly projects = new Set<string>();
  readonly disk = new DiskView((path) => this.isGuarded(path));
  /** Where a limit cut the scan short. */
  readonly incomplete = new Set<string>();
  /** The work trees whose submodules are not known. */
  readonly unreadableIndexes = new Set<string>();
  readonly #visited = new Set<string>();
  readonly #queue = new Set<string>();
  readonly #bytes = new Map<Role, number>();
  #project = "";
  #entries = 0;

  constructor(
    private readonly roots: readonly string[],
    private readonly home: string,
    projects: Iterable<string>,
  ) {
    try {
      for (const project of projects) this.#queue.add(project);
      for (const project of this.#queue) this.#scanProject(project);
    } finally {
      this.disk.close();
    }
  }

  isGuarded(path: string): boolean {
    return this.roots.some((root) => isWithin(path, root));
  }

  #scanProject(path: string): void {
    const { files, marker, gitPointer } = catalog();
    let top: Place = { path: "/", via: [] };
    for (const name of path.split("/").filter(Boolean)) {
      top = { path: join(top.path, name), via: [] };
      if (this.isGuarded(top.path) && !this.disk.stat(top.path)?.isDirectory()) return;
    }
    const names = this.disk.list(path, marker);
    if (names.length === 0) return;
    this.projects.add(path);
    this.#project = path;
    this.#entries = 0;
    this.#scanRepository(top);
    if (names.includes("HEAD")) this.#scanBare(top, gitPointer);
    // In home they are a client's own state, which it rewrites all the time.
    for (const { role, pattern } of path === this.home ? [] : files) {
      const [first, ...rest] = pattern;
      this.#entries = 0;
      for (const name of names) if (first !== "**" && first?.test(name)) this.#descend(top, name, rest, role);
    }
  }

  #descend(folder: Place, name: string, rest: Pattern, role: Role, test = ANY_NAME): void {
    this.#entries++;
    const place = this.#follow(folder, name, role);
    const [next, ...after] = rest;
    if (!place?.stats?.isDirectory()) {
      if (!next || (next === "**" && after.length === 0)) this.#addFile(place, folder, role);
      return;
    }
    if (!next || !this.isGuarded(place.path)) return;
    if (next !== "**") {
      for (const inner of this.disk.list(place.path, next)) this.#descend(place, inner, after, role);
      return;
    }
    if (this.#entries > MAX_ENTRIES) return void this.incomplete.add(folder.path);
    if (!this.#isFirstVisit(role, place, this.#project)) return;
    const [last] = after;
    for (const inner of this.disk.list(place.path, test)) {
      const isMatch = last instanceof RegExp && last.test(inner);
      this.#descend(place, inner, isMatch ? ["**"] : rest, role, test);
    }
  }

  #isFirstVisit(role: Role, { path }: Place, tree = ""): boolean {
    const key = [role.id, path, tree].join("\0");
    return !this.#visited.has(key) && !!this.#visited.add(key);
  }

  /** Resolves `path` from a folder, and guards each symlink on the way. Undefined for a loop. */
  #follow(from: Place, path: string, role: Role): Place | undefined {
    const names = path.split("/");
    let { via, stats } = from;
    let real = path.startsWith("/") ? "/" : from.path;
    let isOutside = false;
    for (let name = names.shift(), hops = 0; name !== undefined; name = names.shift()) {
      const next = join(real, name);
      stats = this.disk.stat(next);
      // Through symlinks, a reader can reach what no absolute path can name.
      isOutside ||= Buffer.byteLength(next) >= PATH_MAX;
      if (!stats?.isSymbolicLink()) {
        real = next;
        continue;
      }
      const link = this.disk.read(next, stats);
      if (link?.kind !== "symlink" || ++hops > MAX_ROUTE) return undefined;
      isOutside ||= !this.isGuarded(next);
      this.#add({ path: next, stats, via }, link, role, "target");
      via = [...via, next];
      const target = nameFromBytes(bytesOf(link));
      names.unshift(...target.split("/"));
      if (target.startsWith("/")) real = "/";
    }
    const followed = via.slice(Math.max(from.via.length - 1, 0));
    if (isOutside || !this.isGuarded(real))
      for (const pointer of followed) this.#mark(pointer, { pointsOutside: true });
    return { path: real, stats, via };
  }

  #mark(path: string, marks: Partial<Guarded>): void {
    const entry = this.found.get(path);
    if (entry?.pointer) Object.assign(entry, marks);
  }

  #add({ path, stats, via }: Place, item: Item, role: Role, pointer?: Guarded["pointer"]): void {
    if (!this.isGuarded(path)) return;
    const project = this.#project;
    const name = relative(project, path);
    const entry = this.found.get(path) ?? { item, name, project, stats, roles: [], routes: [], pointer };
    if (!pointer && item.kind !== "symlink") entry.pointer = undefined;
    // A symlink can hand one project's file to another, for which nobody has accepted it.
    const own = role.by === "git" ? role : { ...role, id: `${role.id} ${name}`, project };
    if (!entry.roles.some(({ id }) => id === own.id)) entry.roles.push(own);
    if (entry.routes.length < MAX_ROUTES || via.length === 0) entry.routes.push(via);
    this.found.set(path, entry);
  }

  #read({ path, stats }: Place, role: Role): Item | undefined {
    if (!stats || stats.isDirectory()) return undefined;
    const known = this.found.get(path)?.item;
    if (known) return known;
    const bytes = this.#bytes.get(role) ?? 0;
    if (bytes > MAX_BYTES && !path.includes("/.git/")) return void this.incomplete.add(dirname(path));
    const item = this.disk.read(path, stats);
    this.#bytes.set(role, bytes + (item?.data.length ?? 0));
    return item;
  }

  /** A symlink in a file's own place chooses what runs, so it counts like the file. */
  #addFile(place: Place | undefined, folder: Place, role: Role): Item | undefined {
    const link = place?.via[folder.via.length];
    if (link) this.#mark(link, { pointer: undefined });
    const item = place && this.isGuarded(place.path) ? this.#read(place, role) : undefined;
    if (place && item) this.#add(place, item, role);
    return item;
  }

  /** The folder that a file such as `commondir` names. */
  #followPointer(file: Place | undefined, base: Place, prefix: string): Place | undefined {
    const { gitPointer } = catalog();
    const item = file && this.#read(file, gitPointer);
    if (!file || !item) return undefined;
    this.#add(file, item, gitPointer, item.kind === "file" ? "target" : undefined);
    const [text = ""] = nameFromBytes(contentOf(item) ?? Buffer.of()).split("\0", 1);
    if (!text.startsWith(prefix)) return undefined;
    const target = text.slice(prefix.length).replace(/(?<![\r\n])[\r\n]+$/, "");
    return this.#follow({ ...base, via: [...file.via, file.path] }, target, gitPointer);
  }

  #scanRepository(tree: Place): void {
    const dotGit = this.#follow(tree, ".git", catalog().gitPointer);
    const directory = dotGit?.stats?.isDirectory() ? dotGit : this.#followPointer(dotGit, tree, "gitdir: ");
    if (!directory) return;
    this.repositories.set(tree.path, directory.path);
    this.#scanGitDirectory(directory, tree);
    const submodules = this.disk.gitlinks(directory.path)?.map((path) => join(tree.path, path));
    if (!submodules && directory.stats?.isDirectory()) this.unreadableIndexes.add(tree.path);
    for (const path of submodules ?? []) if (this.isGuarded(path)) this.#queue.add(path);
  }

  /** Git takes any folder with these entries for a repository, also one inside a work tree. */
  #scanBare(folder: Place, role: Role): void {
    const has = (name: string): boolean => !!this.disk.stat(join(folder.path, name));
    if (!has("commondir") && !(has("objects") && has("refs"))) return;
    const path = join(folder.path, "HEAD");
    const head = this.#read({ path, stats: this.disk.stat(path), via: [] }, role);
    const isEmbedded = !`${folder.path}/`.includes("/.git/");
    if (head && isEmbedded) this.#add({ path, via: [] }, head, role, "exists");
    if (head) this.#scanGitDirectory({ ...folder, via: isEmbedded ? [path] : [] }, folder);
  }

  #scanGitDirectory(own: Place, tree: Place): void {
    const { gitHook, gitPointer } = catalog();
    if (own.via.length > MAX_ROUTE || !this.isGuarded(own.path) || !this.#isFirstVisit(gitPointer, own, tree.path))
      return;
    const common = this.#followPointer(this.#follow(own, "commondir", gitPointer), own, "");
    // Its own files come into force again as soon as `commondir` is deleted.
    for (const directory of common ? [own, common] : [own]) {
      this.#entries = 0;
      this.#scanConfig(directory, "config", own, tree);
      this.#entries = 0;
      this.#descend(directory, "hooks", ["**"], gitHook, NOT_SAMPLE);
    }
    this.#entries = 0;
    this.#scanConfig(own, "config.worktree", own, tree);
    for (const name of ["worktrees", "modules"]) this.#scanInner(common ?? own, name);
  }

  /** The git directories of worktrees and submodules. A submodule's name may have slashes. */
  #scanInner(parent: Place, name: string): void {
    const { gitPointer } = catalog();
    const folder = this.#follow(parent, name, gitPointer);
    if (!folder?.stats?.isDirectory() || !this.isGuarded(folder.path)) return;
    if (!this.#isFirstVisit(gitPointer, folder, "inner")) return;
    const names = this.disk.list(folder.path, ANY_NAME);
    if (names.includes("HEAD")) this.#scanGitDirectory(folder, folder);
    if (names.includes("HEAD") && (names.includes("objects") || names.includes("commondir"))) return;
    for (const inner of names) this.#scanInner(folder, inner);
  }

  #scanConfig(folder: Place, path: string, gitDirectory: Place, tree: Place): void {
    const { gitConfig, gitHook, hookName } = catalog();
    if (folder.via.length > MAX_ROUTE || ++this.#entries > MAX_ENTRIES) return void this.incomplete.add(folder.path);
    const file = this.#follow(folder, path, gitConfig);
    const content = contentOf(this.#addFile(file, folder, gitConfig));
    if (!file || !content || !LEADS_ELSEWHERE.test(content.toString("latin1"))) return;
    if (!this.#isFirstVisit(gitConfig, file, tree.path)) return;
    const via = [...file.via, file.path];
    const settings = gitSettingsOf(content);
    const expand = (value: string): string => value.replace(/^~(?=\/|$)/, () => this.home);
    const named = settings?.get("core.worktree")?.at(-1);
    const top = (named && this.#follow({ ...gitDirectory, via }, named, gitConfig)) || tree;
    for (const [key, values] of settings ?? []) {
      // A relative include starts at the name by which the file was opened, not at its symlink's target.
      const from = (value: string): string => (/^[~/]/.test(value) ? expand(value) : `${dirname(path)}/${value}`);
      if (/^include(if\..*)?\.path$/s.test(key))
        for (const value of values) this.#scanConfig({ ...folder, via }, from(value), gitDirectory, top);
      // The hooks of a push run in the git directory, and the others at the top of the work tree.
      for (const value of key === "core.hookspath" ? values : [])
        for (const start of [top, gitDirectory]) this.#descend({ ...start, via }, expand(value), [hookName], gitHook);
    }
  }
}
