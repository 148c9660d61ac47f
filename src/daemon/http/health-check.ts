import type { AuditLog } from "../../audit/write/audit-log.js";
import { probeWrite } from "../../common/fs/disk-health.js";

/** Anyone may ask, and looking at a log that cannot be opened is slow. */
const CACHE_MS = 1000;
/** A load balancer sends no calls to a host that is unhealthy, so a failed write must not count for ever. */
const UNHEALTHY_AFTER_FAILURE_MS = 15_000;

/** Whether the audit log can be written, without which nothing runs. */
export class HealthCheck {
  #failedAt = Number.NEGATIVE_INFINITY;
  #look = { at: Number.NEGATIVE_INFINITY, isWritable: false };

  constructor(
    private readonly audit: AuditLog,
    private readonly folder: string,
  ) {}

  noteFailedWrite(): void {
    this.#failedAt = performance.now();
  }

  get isHealthy(): boolean {
    const now = performance.now();
    if (now - this.#look.at >= CACHE_MS) this.#look = { at: now, isWritable: this.#isWritable() };
    return this.#look.isWritable && now - this.#failedAt >= UNHEALTHY_AFTER_FAILURE_MS;
  }

  #isWritable(): boolean {
    try {
      this.audit.assertWritable();
      probeWrite(this.folder);
      return true;
    } catch {
      return false;
    }
  }
}
