import { spawnSync } from "node:child_process";
import { dirname } from "node:path";
import { GateError } from "../../common/errors.js";
import { type Account, impersonatedAccount, runAsUser } from "../../common/impersonation.js";
import { childStdio } from "../../common/process/children.js";
import { isStillRunning, mountPointsOf, type ProcessStatus } from "../../common/process/procfs.js";
import { printable } from "../../common/text/printable.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import { realPathOf, statsOf } from "../disk.js";
import { SUPERVISOR } from "../supervisor/binary.js";
import { isPin, PathZones } from "../zones.js";
import { encodeMountStep, type Mount, splitMounts } from "./split-mounts.js";

/** The helper makes a few system calls for each mount, and normally takes milliseconds. */
const HELPER_TIMEOUT_MS = 2000;

/** The late mounts in writable directories: read-only paths, masks, and the pinned directories above them. */
function mountsInWritable(given: PathZones): Mount[] {
  const zones = new PathZones(given);
  zones.pin();
  return splitMounts(zones).late.filter(([path]) => zones.accessAt(dirname(path)) === "write");
}

/**
 * The protected paths in the writable directories of one running bubblewrap sandbox. The kernel drops a mount when its
 * file is replaced from another mount namespace, so they need repair for as long as the sandbox runs.
 */
export class LiveMounts {
  static readonly #all = new Set<LiveMounts>();

  readonly account: Account | undefined = impersonatedAccount();
  /** Git may have checked out or moved a file that the policy protects. */
  mayBeOutdated = false;
  readonly #mounts: Map<Mount[0], Mount[1]>;
  readonly #lifted = new Set<string>();
  readonly #adopted = new Set<string>();

  constructor(
    /** The first process of the sandbox's PID namespace. */
    readonly init: ProcessStatus,
    private readonly zones: PathZones,
  ) {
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
      !this.#mounts.has(path) && this.zones.accessAt(path) === "write" && !statsOf(path)?.isSocket();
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

  /**
   * Remounts what is missing; otherwise it costs one read of /proc. A pin is lost only together with the mounts below
   * it, or because the paths in `unpinned` were lifted.
   */
  repair(unpinned: readonly string[] = []): void {
    if (this.#mounts.size === 0 || !isStillRunning(this.init)) return;
    runAsUser(this.account, () => {
      const mounted = mountPointsOf(this.init.pid);
      const shouldBeMounted = (path: string): boolean => !this.#lifted.has(path) && realPathOf(path) === path;
      const isMissing = ([path, zone]: Mount): boolean =>
        !isPin(zone) &&
        !(zone.access === "write" ? mounted.has(path) : mounted.get(path)?.isReadOnly) &&
        shouldBeMounted(path);
      const missing = [...this.#mounts].filter(isMissing).map(([path]) => path);
      const due = new Set([...missing, ...this.#pinsAbove([...missing, ...unpinned]).filter(shouldBeMounted)]);
      const mounts = [...this.#mounts].filter(([path]) => due.has(path)).sort(([a], [b]) => a.length - b.length);
      if (mounts.length > 0) this.#apply(mounts.map(encodeMountStep));
    });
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
    if (status === 0 || !isStillRunning(this.init)) return;
    throw new GateError("unavailable", {
      what: "Nothing ran.",
      why: `The sandbox's protected paths could not be updated (${printable(error?.message ?? stderr.trim())}).`,
      next: "Close this terminal and open another.",
    });
  }
}
