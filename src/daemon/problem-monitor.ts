import type { AuditLog } from "../audit/write/audit-log.js";
import { messageOf } from "../common/errors.js";
import { diskProblem, FREE_SPACE_ADVICE, freeSpaceOn } from "../common/fs/disk-health.js";
import { outdatedNotice } from "../common/installation.js";
import type { Locations } from "../common/locations.js";
import { type Problem, problem, undoProblem } from "../common/problem.js";
import { formatBytes, plural } from "../common/text/format.js";
import type { ManagedTerminal } from "../gateway/registry/managed-terminal.js";
import type { TerminalRegistry } from "../gateway/registry/terminal-registry.js";
import type { ChangeTrackers } from "../gateway/undo/change-trackers.js";
import { localPrincipal } from "../identity/principal.js";
import { may, type Person } from "../identity/roles.js";

const SAMPLE_INTERVAL_MS = 60_000;
/** The growth rate is measured over a full hour, so that a short build is not mistaken for a trend. */
const SAMPLES_KEPT = 60;
/** The log must still be growing at that rate in this many of the latest samples. */
const RECENT_SAMPLES = 2;
const WARNING_HOURS = 72;

function loopProblems({ id, gate }: ManagedTerminal): Problem[] {
  const { isSlowing, isDraining } = gate?.throttle ?? {};
  if (!isSlowing && !isDraining) return [];
  const effect = isSlowing ? "slows it" : "will slow it if it goes on";
  const what = `Terminal ${id} starts programs so fast that limits.execs_per_minute ${effect}, since each adds to the audit log.`;
  return [problem("limits", "warning", what, `If that is a runaway loop, end it with \`ptygate kill ${id}\`.`)];
}

/** Finds current and imminent problems, for `ptygate status` and the console's banners. */
export class ProblemMonitor {
  /** The audit log's `storedBytes` at each minute of the last hour. */
  readonly #samples = [0];
  #cached: { readonly atMs: number; readonly problems: Problem[] } | undefined;

  constructor(
    private readonly locations: Locations,
    private readonly audit: AuditLog,
    private readonly terminals: TerminalRegistry,
    private readonly trackers: ChangeTrackers,
  ) {
    const sample = (): unknown => this.#samples.push(audit.storedBytes) > SAMPLES_KEPT && this.#samples.shift();
    setInterval(sample, SAMPLE_INTERVAL_MS).unref();
  }

  /** The problems that this person may see. The host is checked again once the last check is `maxAgeMs` old. */
  visibleTo(person: Person, maxAgeMs = 0): Problem[] {
    const atMs = performance.now();
    if (!this.#cached || atMs - this.#cached.atMs >= maxAgeMs) this.#cached = { atMs, problems: this.#hostProblems() };
    const terminals = this.terminals.live().filter(({ principal }) => may(person, "see", principal));
    return [...this.#cached.problems, ...terminals.flatMap(loopProblems), ...this.#undoProblems(person)];
  }

  #undoProblems(person: Person): Problem[] {
    return this.trackers
      .all()
      .flatMap(({ problem: detail, directory: { workspace, account } }) =>
        detail && may(person, "see", localPrincipal(workspace, account?.name)) ? undoProblem(workspace, detail) : [],
      );
  }

  #hostProblems(): Problem[] {
    const outdated = outdatedNotice();
    const disk = diskProblem(this.locations);
    const storage = disk?.status === "failed" ? [disk] : [this.#logProblem(), disk, this.#growthProblem()];
    return [outdated ? problem("daemon", "failed", outdated) : undefined, ...storage].filter(
      (one) => one !== undefined,
    );
  }

  #logProblem(): Problem | undefined {
    try {
      this.audit.assertWritable();
      return undefined;
    } catch (error) {
      return problem("disk", "failed", messageOf(error));
    }
  }

  #growthProblem(): Problem | undefined {
    const grown = this.audit.storedBytes - (this.#samples[0] ?? 0);
    const free = freeSpaceOn(this.locations.audit).bytes?.free ?? Number.POSITIVE_INFINITY;
    const grownRecently = this.audit.storedBytes - (this.#samples.at(-RECENT_SAMPLES) ?? 0);
    if (Math.min(grown, grownRecently * SAMPLES_KEPT) * WARNING_HOURS <= free) return undefined;
    return problem(
      "disk",
      "warning",
      `The audit log and recordings grew by ${formatBytes(grown)} within the last hour. At that pace the ${formatBytes(free)} free for`,
      `${this.locations.audit} will be full within ${plural(Math.ceil(free / grown) || 1, "hour")}, and then nothing runs.`,
      "`ptygate ls` shows what is running.",
      FREE_SPACE_ADVICE,
    );
  }
}
