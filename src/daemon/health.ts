import type { AuditLog } from "../audit/log.js";
import { tryWriting } from "../common/disk.js";

/** Anyone may ask, and looking at a log that cannot be opened is slow. */
const LOOK_EVERY_MS = 1000;
/** A load balancer sends no calls to a host that is unhealthy, so a failed write must not count for ever. */
const FAILURE_COUNTS_MS = 15_000;

/** Whether the audit log can be written, without which nothing runs. */
export class Health {
  #failedAt = Number.NEGATIVE_INFINITY;
  #look = { at: Number.NEGATIVE_INFINITY, isWritable: false };

  constructor(
    private readonly audit: AuditLog,
    private readonly folder: string,
  ) {}

  noteFailedWrite(): void {
    this.#failedAt = performance.now();
  }

  get isGood(): boolean {
    const now = performance.now();
    if (now - this.#look.at >= LOOK_EVERY_MS) this.#look = { at: now, isWritable: this.#isWritable() };
    return this.#look.isWritable && now - this.#failedAt >= FAILURE_COUNTS_MS;
  }

  #isWritable(): boolean {
    try {
      this.audit.assertWritable();
      tryWriting(this.folder);
      return true;
    } catch {
      return false;
    }
  }
}
