import type { AuditLog } from "../audit/log.js";
import { diskProblem, MAKE_ROOM, roomOn } from "../common/disk.js";
import { messageOf } from "../common/errors.js";
import { outdatedNotice } from "../common/installation.js";
import type { Locations } from "../common/locations.js";
import { type Problem, problem } from "../common/problem.js";
import { counted, sized } from "../common/wording.js";
import type { HeldTerminal } from "../gateway/held-terminal.js";
import type { Terminals } from "../gateway/terminals.js";
import { may, type Person } from "../identity/roles.js";

const SAMPLE_EVERY_MS = 60_000;
/** A whole hour's growth is taken as the pace, so that a short build does not pass for a trend. */
const SAMPLES_KEPT = 60;
/** The log must still be growing at that pace in this many of the latest samples. */
const RECENT_SAMPLES = 2;
const WARNING_HOURS = 72;

function loopProblems({ id, programs }: HeldTerminal): Problem[] {
  const { isSlowing, isDraining } = programs?.throttle ?? {};
  if (!isSlowing && !isDraining) return [];
  const effect = isSlowing ? "slows it" : "will slow it if it goes on";
  const what = `Terminal ${id} starts programs so fast that limits.execs_per_minute ${effect}, since each adds to the audit log.`;
  return [problem("limits", "warning", what, `If that is a runaway loop, end it with \`ptygate kill ${id}\`.`)];
}

/** What is wrong with the daemon, or soon will be. */
export class Problems {
  /** How much had been stored at each minute of the last hour. */
  readonly #samples = [0];
  #host: { readonly atMs: number; readonly problems: Problem[] } | undefined;

  constructor(
    private readonly locations: Locations,
    private readonly audit: AuditLog,
    private readonly terminals: Terminals,
  ) {
    const sample = (): unknown => this.#samples.push(audit.storedBytes) > SAMPLES_KEPT && this.#samples.shift();
    setInterval(sample, SAMPLE_EVERY_MS).unref();
  }

  /** As far as it is this person's to know. The disk is looked at anew once the last look is `maxAgeMs` old. */
  seenBy(person: Person, maxAgeMs = 0): Problem[] {
    const atMs = performance.now();
    if (!this.#host || atMs - this.#host.atMs >= maxAgeMs) this.#host = { atMs, problems: this.#ofHost() };
    const terminals = this.terminals.live().filter(({ principal }) => may(person, "see", principal));
    return [...this.#host.problems, ...terminals.flatMap(loopProblems)];
  }

  #ofHost(): Problem[] {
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
    const free = roomOn(this.locations.audit).bytes?.free ?? Number.POSITIVE_INFINITY;
    const lately = this.audit.storedBytes - (this.#samples.at(-RECENT_SAMPLES) ?? 0);
    if (Math.min(grown, lately * SAMPLES_KEPT) * WARNING_HOURS <= free) return undefined;
    return problem(
      "disk",
      "warning",
      `The audit log and recordings grew by ${sized(grown)} within the last hour. At that pace the ${sized(free)} free for`,
      `${this.locations.audit} will be full within ${counted(Math.ceil(free / grown) || 1, "hour")}, and then nothing runs.`,
      "`ptygate ls` shows what is running.",
      MAKE_ROOM,
    );
  }
}
