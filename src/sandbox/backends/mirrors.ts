// A mask needs a path that exists, and the kernel drops it when the host replaces that path. So a read-only directory
// that can gain a hidden entry is shown as a mirror: a tmpfs with a mount for each other entry. What the host adds
// later is absent until it has been checked. native/late-mounts.c defines the steps.
import { type Dirent, readlinkSync, type Stats } from "node:fs";
import { dirname, join } from "node:path";
import { tryOrUndefined } from "../../common/errors.js";
import { mountPointsOf } from "../../common/process/procfs.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import { changeStamp, mayHaveChangedSince } from "../change-stamp.js";
import { entriesIn, namesIn, statsOf } from "../disk.js";
import { type PathZones, sourceOf } from "../zones.js";
import { GuardedListings } from "./guarded-listings.js";
import type { Mount } from "./split-mounts.js";

/** A program that saves a credential writes a private temporary file, and renames it well within this time. */
const TEMPORARY_FILE_MS = 1000;
const GROUP_AND_OTHERS = 0o077;
const LASTING_NAME = /[^/]\.(?!te?mp|new|lock|part|sw.)[a-z]{1,4}$/;

/** Where a mirror can start: at a pattern's top, or where a read-only zone begins on the way down from it. */
function mirrorRootsOf(zones: PathZones): string[] {
  const { patterns } = zones;
  const { tops } = patterns;
  const writable = zones.pathsWith("write");
  const canBeMirrored = (path: string): boolean =>
    path !== "/" &&
    patterns.leadThrough(path) &&
    !sourceOf(zones.nearest(path)[1]) &&
    !["/proc", "/sys", "/dev", ...writable].some((other) => isWithin(path, other));
  const inner = zones.pathsWith("read").filter((path) => tops.some((top) => isWithin(path, top)));
  return [...new Set([...tops, ...inner])].filter(canBeMirrored).sort((a, b) => a.length - b.length);
}

/** The steps that make the mirrors, on top of bubblewrap's `early` mounts and before the late ones. */
export function mirrorSteps(zones: PathZones, early: readonly Mount[]): string[] {
  const listings = new GuardedListings(zones);
  const mounted = new Set(early.map(([path]) => path));
  const mirrored = new Set<string>();
  const stepsIn = (directory: string, entries: readonly Dirent[]): string[] => {
    mirrored.add(directory);
    return entries.flatMap(({ name }) => stepsFor(join(directory, name)));
  };
  const stepsFor = (path: string): string[] => {
    const [root, zone] = zones.nearest(path);
    if (root === path && (zone.access !== "read" || zone.source) && mounted.has(path)) return [`k${path}`];
    if (root === path && zone.access === "hidden") return [`s${path}`];
    if (root === path && "isSnapshot" in zone) return [`c${path}`];
    if (zones.isHiddenByPattern(path)) return [];
    const entries = listings.of(path);
    return entries ? [`d${path}`, ...stepsIn(path, entries)] : [`b${path}`];
  };
  return mirrorRootsOf(zones).flatMap((root) => {
    const entries = mirrored.has(root) ? undefined : listings.of(root);
    return entries ? [`M${root}`, ...stepsIn(root, entries)] : [];
  });
}

const isSameFile = (one: Stats, other: Stats): boolean => one.ino === other.ino && one.dev === other.dev;

/** The state of one pass over the mirrors that have changed. */
interface Update {
  readonly root: string;
  readonly listings: GuardedListings;
  readonly hostMounts: ReturnType<typeof mountPointsOf>;
}

/** Keeps the mirrors of one running sandbox up to date. It compares them with the host, so any daemon can take over. */
export class LiveMirrors {
  /** Each mirrored directory, with its mirror and its stamp when it was last compared. */
  readonly #directories = new Map<string, { readonly root: string; stamp?: string | number }>();
  /** The device of each entry that was a mount point when it was bound. The host's unmount does not reach that copy. */
  readonly #boundDevices = new Map<string, string | undefined>();
  readonly #view: string;
  #withheld: ReadonlySet<string>;

  /** `hidden` are the paths that the sandbox was made without, for which no step is due. */
  constructor(
    pid: number,
    private readonly zones: PathZones,
    hidden: ReadonlySet<string>,
    compiledAt = 0,
  ) {
    this.#withheld = new Set(hidden);
    this.#view = `/proc/${pid}/root`;
    for (const root of mirrorRootsOf(zones)) {
      const [host, shown] = [statsOf(root), statsOf(this.#view + root)];
      const isMirror = host && shown && host.dev !== shown.dev && zones.accessAt(root) === "read";
      if (isMirror && !this.has(root)) this.#discover(root, root, shown.dev, compiledAt);
    }
    for (const [path, { device }] of mountPointsOf("self"))
      if (this.has(dirname(path)) && !this.has(path) && zones.isVisible(path)) this.#boundDevices.set(path, device);
  }

  has(directory: string): boolean {
    return this.#directories.has(directory);
  }

  /** The steps that are due. If nothing has changed, this costs one `lstat` for each directory. */
  takeSteps(): string[] {
    let shared: Omit<Update, "root"> | undefined;
    const hostMounts = this.#boundDevices.size > 0 ? mountPointsOf("self") : undefined;
    for (const path of this.#boundDevices.keys()) {
      const state = this.#directories.get(dirname(path));
      if (state && hostMounts && this.#isUnmounted(path, hostMounts)) state.stamp = undefined;
    }
    return [...this.#directories].flatMap(([directory, state]) => {
      const stamp = changeStamp(directory);
      if (stamp === state.stamp || this.#directories.get(directory) !== state) return [];
      state.stamp = stamp;
      shared ??= { listings: new GuardedListings(this.zones), hostMounts: hostMounts ?? mountPointsOf("self") };
      const steps = this.#compare(directory, { ...shared, root: state.root });
      return steps.length > 0 ? [`O${state.root}`, ...steps] : [];
    });
  }

  /** Keeps these paths out too. Returns whether a step may be due for that. */
  withhold(paths: ReadonlySet<string>): boolean {
    const changed = [...paths, ...this.#withheld].filter((path) => paths.has(path) !== this.#withheld.has(path));
    const states = changed.flatMap((path) => this.#directories.get(dirname(path)) ?? []);
    for (const state of states) state.stamp = undefined;
    this.#withheld = new Set(paths);
    return states.length > 0;
  }

  /** After steps that may have been applied only in part. */
  compareAgain(): void {
    for (const state of this.#directories.values()) state.stamp = undefined;
  }

  #discover(directory: string, root: string, device: number, compiledAt: number): void {
    const stamp = changeStamp(directory);
    const isCurrent = !mayHaveChangedSince(statsOf(directory)?.ctimeMs ?? Infinity, compiledAt);
    this.#directories.set(directory, { root, stamp: isCurrent ? stamp : undefined });
    for (const entry of entriesIn(this.#view + directory) ?? []) {
      const path = join(directory, entry.name);
      const mayBeMirrored = entry.isDirectory() && this.zones.patterns.leadThrough(path) && this.zones.isVisible(path);
      if (mayBeMirrored && statsOf(this.#view + path)?.dev === device) this.#discover(path, root, device, compiledAt);
    }
  }

  #compare(directory: string, update: Update): string[] {
    const [onHost, inView] = [new Set(namesIn(directory)), new Set(namesIn(this.#view + directory))];
    const paths = [...new Set([...inView, ...onHost])].map((name) => [name, join(directory, name)] as const);
    const fixed = this.#fixedEntriesOf(directory);
    // Under a new name, a fixed directory would come without its masks.
    const fixedFiles = [...fixed].flatMap((path) => statsOf(this.#view + path) ?? []);
    return paths.flatMap(([name, path]) => {
      const isUnmounted = this.#isUnmounted(path, update.hostMounts);
      if (isUnmounted) this.#boundDevices.delete(path);
      // A mount point cannot be replaced, and `lstat` would hang on one whose server is gone.
      if (fixed.has(path) || (inView.has(name) && update.hostMounts.has(path) && !isUnmounted)) return [];
      const host = onHost.has(name) && !this.#withheld.has(path) ? statsOf(path) : undefined;
      if (inView.has(name) && host && this.#isCurrent(path, host)) return [];
      const removal = inView.has(name) ? this.#remove(path) : [];
      if (!host || fixedFiles.some((other) => isSameFile(host, other))) return removal;
      return [...removal, ...(inView.has(name) || this.#mayAppear(path, host) ? this.#add(path, update) : [])];
    });
  }

  /** The entries that stay as the sandbox first had them: masks, copies, and the directories that have masks in them. */
  #fixedEntriesOf(directory: string): Set<string> {
    const fixed = new Set<string>();
    for (const [path, zone] of this.zones.inside(directory)) {
      if (zone.access === "write" || (zone.access === "read" && !zone.source && !zone.isSnapshot)) continue;
      let entry = path;
      while (dirname(entry) !== directory) entry = dirname(entry);
      const isMaskedAgain = entry !== path && this.zones.nearest(dirname(path))[1].access === "read";
      if (!this.has(entry) && !isMaskedAgain) fixed.add(entry);
    }
    return fixed;
  }

  #isUnmounted(path: string, hostMounts: Update["hostMounts"]): boolean {
    return this.#boundDevices.has(path) && this.#boundDevices.get(path) !== hostMounts.get(path)?.device;
  }

  #isCurrent(path: string, host: Stats): boolean {
    if (this.has(path)) return host.isDirectory();
    const targetOf = (link: string): string | undefined => tryOrUndefined(() => readlinkSync(link));
    if (host.isSymbolicLink()) return targetOf(path) === targetOf(this.#view + path);
    const shown = statsOf(this.#view + path);
    return shown !== undefined && isSameFile(host, shown);
  }

  /** A mount follows its file, so one of a temporary file would show the credential that this is about to become. */
  #mayAppear(path: string, stats: Stats): boolean {
    if (this.zones.patterns.resemble(path)) return false;
    const isPrivate = stats.isFile() && (stats.mode & GROUP_AND_OTHERS) === 0;
    const isNew = Math.abs(Date.now() - (stats.birthtimeMs || stats.ctimeMs)) < TEMPORARY_FILE_MS;
    const isTemporary = isPrivate && isNew && !LASTING_NAME.test(path);
    const state = this.#directories.get(dirname(path));
    if (isTemporary && state) state.stamp = undefined;
    return !isTemporary;
  }

  #add(path: string, update: Update): string[] {
    const isSocket = statsOf(path)?.isSocket() && this.zones.nearest(path)[0] !== path;
    if (!this.zones.isVisible(path) || this.#withheld.has(path) || isSocket) return [];
    const entries = update.listings.of(path);
    const mount = update.hostMounts.get(path);
    if (mount && !entries) this.#boundDevices.set(path, mount.device);
    if (!entries) return this.zones.patterns.name(path) && statsOf(path)?.isDirectory() ? [] : [`b${path}`];
    this.#directories.set(path, { root: update.root });
    const inner = entries.flatMap(({ name }) => {
      const host = statsOf(join(path, name));
      return host && this.#mayAppear(join(path, name), host) ? this.#add(join(path, name), update) : [];
    });
    return [`d${path}`, ...inner];
  }

  #remove(path: string): string[] {
    if (!this.has(path)) return [`x${path}`];
    const fixed = this.#fixedEntriesOf(path);
    const inner = namesIn(this.#view + path).map((name) => join(path, name));
    const steps = inner.filter((entry) => !fixed.has(entry)).flatMap((entry) => this.#remove(entry));
    if (inner.some((entry) => fixed.has(entry) || this.has(entry))) return steps;
    this.#directories.delete(path);
    return [...steps, `x${path}`];
  }
}
