import { spawnSync } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { dirname } from "node:path";
import { GateError, systemCodeOf, tryOrUndefined } from "../../common/errors.js";
import { type Account, impersonatedAccount, runAsUser } from "../../common/impersonation.js";
import { childStdio } from "../../common/process/children.js";
import { isStillRunning, mountPointsOf, type ProcessStatus } from "../../common/process/procfs.js";
import { printable } from "../../common/text/printable.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import { changeStamp } from "../change-stamp.js";
import { isDirectory, realPathOf, statsOf } from "../disk.js";
import { SUPERVISOR } from "../supervisor/binary.js";
import { LateMatches } from "../watch/late-matches.js";
import { MAX_FOUND } from "../watch/tree-watcher.js";
import { isPin, PathZones, sourceOf } from "../zones.js";
import { LiveMirrors } from "./mirrors.js";
import { encodeMountStep, type Mount, splitMounts } from "./split-mounts.js";

/** The helper makes a few system calls for each mount, and normally takes milliseconds. */
const HELPER_TIMEOUT_MS = 2000;
/** A program can keep making paths that a pattern matches, and each costs a mount. */
const MAX_ADOPTED = 5 * MAX_FOUND;

/** The late mounts in writable directories: read-only paths, masks, and the pinned directories above them. */
function mountsInWritable(given: PathZones): Mount[] {
  const zones = new PathZones(given);
  zones.pin();
  return splitMounts(zones).late.filter(([path]) => zones.accessAt(dirname(path)) === "write");
}

/** The secrets that are hidden in read-only directories, or that have a stand-in. */
function secretsOf(zones: PathZones): string[] {
  const { patterns } = zones;
  const home = patterns.stored.otherProjects?.home;
  const isSecret = ([path, zone]: Mount): boolean => {
    const around = zones.accessAt(dirname(path));
    if (zone.access !== "hidden") return !!sourceOf(zone) && zones.isVisible(dirname(path)) && patterns.hide(path);
    return around === "read" && (patterns.hide(path) || (home !== undefined && isWithin(path, home)));
  };
  return zones
    .all()
    .filter(isSecret)
    .map(([path]) => path);
}

/**
 * The mirrors and the protected paths of one running bubblewrap sandbox. The kernel drops a mount when its file is
 * replaced from another mount namespace, so they need repair for as long as the sandbox runs.
 */
export class LiveMounts {
  static readonly #all = new Set<LiveMounts>();

  readonly account: Account | undefined = impersonatedAccount();
  /** Git may have checked out or moved a file that the policy protects. */
  mayBeOutdated = false;
  readonly #mounts: Map<Mount[0], Mount[1]>;
  readonly #lifted = new Set<string>();
  readonly #adopted = new Set<string>();
  readonly #zones: PathZones;
  readonly #mirrors: LiveMirrors;
  readonly #lateMatches: LateMatches;
  /** The other secrets. Each is kept out of its mirror, or else masked whenever it has no mount. */
  readonly #masks: Set<string>;
  #hasSpared = false;
  /** Of each path, when its mount was last seen in place. */
  #stamps = new Map<string, ReturnType<typeof changeStamp>>();

  constructor(
    /** The first process of the sandbox's PID namespace. */
    readonly init: ProcessStatus,
    zones: PathZones,
    compiledAt?: number,
  ) {
    this.#zones = zones;
    this.#masks = new Set(secretsOf(zones));
    this.#mirrors = new LiveMirrors(init.pid, zones, this.#masks, compiledAt);
    this.#lateMatches = new LateMatches(zones);
    this.#mounts = new Map(mountsInWritable(zones));
    for (const other of LiveMounts.#all) if (!isStillRunning(other.init)) LiveMounts.#all.delete(other);
    LiveMounts.#all.add(this);
  }

  /** Every running sandbox that would lose a mount if these paths were replaced. */
  static protecting(paths: readonly string[]): LiveMounts[] {
    return [...LiveMounts.#all].filter(
      (one) => isStillRunning(one.init) && paths.some((path) => one.#mounts.has(path)),
    );
  }

  /** Includes paths that are currently absent, and excludes lifted ones. */
  get protectedPaths(): Mount[] {
    return [...this.#mounts].filter(([path, { access }]) => access !== "write" && !this.#lifted.has(path));
  }

  /** Those of them that no process of the sandbox can have opened for writing before they were mounted. */
  get protectedFromStart(): string[] {
    return this.protectedPaths.map(([path]) => path).filter((path) => !this.#adopted.has(path));
  }

  /** The protected paths that are open to an approved git. */
  get liftedPaths(): string[] {
    return [...this.#lifted].filter((path) => this.#mounts.get(path)?.access !== "write");
  }

  /** Adds what a newer sandbox would protect in the same directories. It takes effect at the next `repair`. */
  adopt(newer: PathZones): void {
    const isNew = ([path]: Mount): boolean =>
      !this.#mounts.has(path) && this.#zones.accessAt(path) === "write" && !statsOf(path)?.isSocket();
    for (const [path, zone] of mountsInWritable(newer).filter(isNew)) {
      this.#mounts.set(path, zone);
      this.#adopted.add(path);
    }
  }

  /** Removes the protection from these paths until `restore`. */
  lift(paths: readonly string[]): void {
    const deepestFirst = paths.toSorted((a, b) => b.length - a.length);
    const pins = this.#pinsAbove(paths);
    for (const path of [...paths, ...pins]) this.#lifted.add(path);
    this.#apply([...deepestFirst.map((path) => `u${path}`), ...pins.map((directory) => `n${directory}`)]);
  }

  restore(paths: readonly string[]): void {
    for (const path of [...paths, ...this.#pinsAbove(paths)]) this.#lifted.delete(path);
    this.repair(paths);
  }

  canWrite(path: string): boolean {
    return this.#zones.accessAt(path) === "write";
  }

  /**
   * Hides the paths that have appeared or been replaced. If there are none, it costs two system calls. With
   * `sparesWritable`, those in writable directories wait for a later call.
   */
  hideLateMatches(sparesWritable: boolean): void {
    if (!this.#lateMatches.update() && (sparesWritable || !this.#hasSpared)) return;
    runAsUser(this.account, () => this.#update(this.#adoptLateMatches(sparesWritable), sparesWritable));
  }

  /** Before a command: shows what is new and harmless in the mirrors, and hides what is new and listed. */
  refresh(): void {
    runAsUser(this.account, () => {
      if (this.#lateMatches.update() || this.#hasSpared) this.#adoptLateMatches(false);
      this.#update(true, false);
    });
  }

  /** Remounts what is missing. A pin is lost only together with the mounts below it, or as `unpinned` were lifted. */
  repair(unpinned: readonly string[] = []): void {
    this.#stamps.clear();
    runAsUser(this.account, () => this.#repair(unpinned, []));
  }

  #update(withMirrors: boolean, sparesWritable: boolean): void {
    try {
      this.#repair([], withMirrors ? this.#mirrors.takeSteps() : [], sparesWritable);
    } catch (error) {
      this.#mirrors.compareAgain();
      throw error;
    }
  }

  /** Returns whether a mirror must change. */
  #adoptLateMatches(sparesWritable: boolean): boolean {
    this.#hasSpared = sparesWritable;
    const matches = this.#lateMatches.paths();
    for (const path of this.#masks)
      if (this.#zones.nearest(path)[0] !== path && !matches.includes(path)) this.#masks.delete(path);
    const newer = new PathZones(this.#zones);
    for (const path of matches) {
      if (this.#mounts.has(path)) continue;
      if (!this.canWrite(path)) this.#masks.add(path);
      else if (!sparesWritable && this.#adopted.size < MAX_ADOPTED) newer.hide(path, isDirectory(path));
    }
    if (matches.some((path) => newer.nearest(path)[0] === path)) this.adopt(newer);
    return this.#mirrors.withhold(this.#masks);
  }

  #repair(unpinned: readonly string[], mirrorSteps: readonly string[], sparesWritable = false): void {
    const mask = (path: string): Mount => [path, { access: "hidden", isFolder: false }];
    const masks = [...this.#masks].filter((path) => !this.#mirrors.has(dirname(path)));
    const all = [...(sparesWritable ? [] : this.#mounts), ...masks.map(mask)];
    // With mirrors the list of mounts is long, so it is read only if a mount can have been lost.
    const stamps = new Map(all.filter(([, zone]) => !isPin(zone)).map(([path]) => [path, changeStamp(path)]));
    const isIntact = [...stamps].every(([path, stamp]) => stamp === this.#stamps.get(path));
    if ((isIntact && unpinned.length + mirrorSteps.length === 0) || this.#hasEnded()) return;
    const mounted = isIntact ? undefined : (tryOrUndefined(() => mountPointsOf(this.init.pid)) ?? new Map());
    const rebound = mirrorSteps.filter((step) => step.startsWith("b")).map((step) => step.slice(1));
    const shouldBeMounted = (path: string): boolean => !this.#lifted.has(path) && realPathOf(path) === path;
    const isLost = ([path, zone]: Mount): boolean =>
      (this.#masks.has(path) && rebound.some((entry) => isWithin(path, entry))) ||
      (mounted !== undefined && !(zone.access === "write" ? mounted.has(path) : mounted.get(path)?.isReadOnly));
    const missing = all.filter((one) => !isPin(one[1]) && isLost(one) && shouldBeMounted(one[0])).map(([path]) => path);
    const due = new Set([...missing, ...this.#pinsAbove([...missing, ...unpinned]).filter(shouldBeMounted)]);
    const mounts = all.filter(([path]) => due.has(path)).sort(([a], [b]) => a.length - b.length);
    const steps = [...mirrorSteps, ...mounts.map(encodeMountStep)];
    if (steps.length > 0) this.#apply(steps);
    this.#stamps = stamps;
  }

  /** A process that is exiting loses its mounts before it is seen to have ended. */
  #hasEnded(): boolean {
    try {
      closeSync(openSync(`/proc/${this.init.pid}/mountinfo`, "r"));
    } catch (error) {
      if (systemCodeOf(error) === "EINVAL") return true;
    }
    return !isStillRunning(this.init);
  }

  #pinsAbove(paths: readonly string[]): string[] {
    const isAbove = ([directory, zone]: Mount): boolean =>
      isPin(zone) && paths.some((path) => isWithin(path, directory));
    return [...this.#mounts].filter(isAbove).map(([directory]) => directory);
  }

  #apply(steps: readonly string[]): void {
    const { status, stderr, error } = spawnSync(SUPERVISOR, ["mount", `${this.init.pid}`, ...steps], {
      env: {},
      stdio: childStdio("ignore", "ignore", "pipe"),
      encoding: "utf8",
      timeout: HELPER_TIMEOUT_MS,
      killSignal: "SIGKILL",
    });
    if (status === 0 || this.#hasEnded()) return;
    throw new GateError("unavailable", {
      what: "Nothing ran.",
      why: `The sandbox's protected paths could not be updated (${printable(error?.message ?? stderr.trim())}).`,
      next: "Close this terminal and open another.",
    });
  }
}
