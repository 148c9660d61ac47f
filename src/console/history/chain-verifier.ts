import { once } from "node:events";
import { Worker } from "node:worker_threads";
import type { Verification } from "../../audit/verify/report.js";
import type { Locations } from "../../common/locations.js";
import { builtFile } from "../../common/package-info.js";

/** Verifying a long log takes a core for many seconds, so a result is cached for this multiple of the time it took. */
const REUSE_FACTOR = 20;

export interface ChainReport {
  readonly checked_at: string;
  readonly verification: Verification;
}

/** Verifies the log in a worker thread, one pass at a time. */
export class ChainVerifier {
  #running: Promise<ChainReport> | undefined;
  #last: ChainReport | undefined;
  #staleAtMs = 0;

  constructor(private readonly locations: Locations) {}

  async report(again: boolean): Promise<ChainReport> {
    const last = this.#last;
    if (last && !again && Date.now() < this.#staleAtMs) return last;
    this.#last = undefined;
    this.#running ??= this.#verify().finally(() => {
      this.#running = undefined;
    });
    this.#last = await this.#running;
    this.#staleAtMs = Date.now() + (Date.now() - Date.parse(this.#last.checked_at)) * REUSE_FACTOR;
    return this.#last;
  }

  async #verify(): Promise<ChainReport> {
    const checked_at = new Date().toISOString();
    const worker = new Worker(builtFile("console/verify-worker.js"), { workerData: this.locations });
    const [verification] = await once(worker, "message");
    return { checked_at, verification };
  }
}
