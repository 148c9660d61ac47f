import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { sha256 } from "../../common/digests.js";
import { messageOf } from "../../common/errors.js";
import type { Locations } from "../../common/locations.js";
import { type Collector, CollectorRefusal, collectorWarnings, postBatch } from "./collector.js";
import { nextBatch } from "./forward-batch.js";
import { type ForwardPosition, readForwardPosition, saveForwardPosition } from "./forward-position.js";

export interface ForwarderTiming {
  /** The interval for polling the log and the settings, and the delay before the first retry. */
  readonly pollMs: number;
  readonly maxBackOffMs: number;
  readonly requestMs: number;
  /** How long a daemon that is stopping keeps sending. */
  readonly lastAttemptMs: number;
}

const TIMING: ForwarderTiming = { pollMs: 500, maxBackOffMs: 30_000, requestMs: 30_000, lastAttemptMs: 2000 };

/** Half of nginx's default `client_max_body_size`. */
const BATCH_BYTES = 512 * 1024;
const TOO_LARGE = 413;

export type ForwarderLog = (level: "info" | "warn", message: string) => void;

const initialPosition = (url: string): ForwardPosition => ({
  collector: sha256(url),
  origin: new URL(url).origin,
  is_on: true,
  seq: 0,
  missed: 0,
  warnings: [],
});

/**
 * Sends the log to a collector, in order and at least once. The log's own files are the queue: the writer does not
 * depend on this class, so no call can wait for it, and an outage costs no memory.
 */
export class Forwarder {
  readonly #timing: ForwarderTiming;
  readonly #logName: string;
  readonly #stopping = new AbortController();
  readonly #givingUp = new AbortController();
  readonly #done: Promise<void>;
  #position: ForwardPosition | undefined;
  #saved: ForwardPosition | undefined;
  #isSaveFailing = false;
  #collector: Collector | undefined;
  #batchBytes = BATCH_BYTES;
  #failures = 0;
  #retryAt = 0;

  constructor(
    private readonly locations: Locations,
    /** Called again before each batch. */
    private readonly currentCollector: () => Collector | undefined,
    private readonly report: ForwarderLog,
    timing: Partial<ForwarderTiming> = {},
  ) {
    this.#timing = { ...TIMING, ...timing };
    this.#logName = `${encodeURIComponent(hostname())}-${sha256(locations.audit).slice(0, 12)}`;
    this.#position = this.#saved = readForwardPosition(locations);
    this.#done = this.#run();
  }

  /** Call it after the log's last record. What is still unsent is sent when a daemon next runs. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    const timer = setTimeout(() => this.#givingUp.abort(), this.#timing.lastAttemptMs);
    await this.#done;
    clearTimeout(timer);
  }

  async #run(): Promise<void> {
    const { signal } = this.#stopping;
    while (!this.#givingUp.signal.aborted) {
      const isLast = signal.aborted;
      const hasMore = await this.#attempt(isLast).catch((error) => this.#failed(error));
      await this.#save();
      if (hasMore) continue;
      if (isLast) return;
      await sleep(this.#timing.pollMs, undefined, { signal, ref: false }).catch(() => undefined);
    }
  }

  /** Sends one batch if one is due, and returns whether another should follow at once. */
  async #attempt(isLast: boolean): Promise<boolean> {
    const collector = this.currentCollector();
    await this.#switchCollector(collector);
    const position = this.#position;
    if (!collector || !position || (!isLast && performance.now() < this.#retryAt)) return false;
    const batch = await nextBatch(this.locations.audit, position, this.#batchBytes);
    if (!batch) return false;
    const { body, records, after } = batch;
    try {
      const limits = { signal: this.#givingUp.signal, timeoutMs: this.#timing.requestMs };
      await postBatch(collector, { body, logName: this.#logName, ...limits });
    } catch (error) {
      if (!(error instanceof CollectorRefusal && error.status === TOO_LARGE)) throw error;
      if (records === 1) throw new Error(`${error.message} Let it take record ${after.seq}, of ${body.length} bytes.`);
      this.#batchBytes = body.length / 2;
      return true;
    }
    const missed = after.missed - position.missed;
    if (missed > 0) this.report("warn", `Records that left the log before they were forwarded: ${missed}.`);
    if (position.error) this.report("info", "The collector takes records again.");
    this.#position = { ...position, ...after, sent_at: new Date().toISOString(), error: undefined };
    this.#failures = 0;
    return batch.isFull;
  }

  async #switchCollector(collector: Collector | undefined): Promise<void> {
    if (!isDeepStrictEqual(collector, this.#collector)) {
      this.#collector = collector;
      this.#batchBytes = BATCH_BYTES;
      this.#failures = this.#retryAt = 0;
    }
    if (!collector) {
      this.#position &&= { ...this.#position, is_on: false };
      return;
    }
    const known = this.#position?.collector === sha256(collector.url) ? this.#position : initialPosition(collector.url);
    const warnings = await collectorWarnings(collector);
    for (const warning of warnings) if (!known.warnings.includes(warning)) this.report("warn", warning);
    this.#position = { ...known, is_on: true, warnings };
    // Before the first attempt, which may be slow: retention must know that a collector is waiting.
    await this.#save();
  }

  #failed(error: unknown): false {
    const { pollMs, maxBackOffMs } = this.#timing;
    // Jitter, so that a collector's hosts do not all retry at once.
    const waitMs = Math.min(pollMs * 2 ** this.#failures++, maxBackOffMs) * (1 - Math.random() / 4);
    this.#retryAt = performance.now() + waitMs;
    const message = messageOf(error);
    const before = this.#position?.error;
    if (message !== before?.message) this.report("warn", `The audit log is not being forwarded. ${message}`);
    this.#position &&= { ...this.#position, error: { message, since: before?.since ?? new Date().toISOString() } };
    return false;
  }

  /** Sending continues if this fails, as on a full disk. Records are then sent again after a restart. */
  async #save(): Promise<void> {
    const position = this.#position;
    if (!position || isDeepStrictEqual(position, this.#saved)) return;
    try {
      await saveForwardPosition(this.locations, position);
      this.#saved = position;
      this.#isSaveFailing = false;
    } catch (error) {
      if (!this.#isSaveFailing) this.report("warn", `How far the log was forwarded is not saved: ${messageOf(error)}.`);
      this.#isSaveFailing = true;
    }
  }
}
