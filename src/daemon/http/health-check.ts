import type { AuditLog } from "../../audit/write/audit-log.js";
import { probeWrite } from "../../common/fs/disk-health.js";

/** /healthz needs no token, and checking a log that cannot be opened is slow. */
const CACHE_MS = 1000;
/** A load balancer sends no calls to an unhealthy host, so a failed write must eventually stop counting. */
const UNHEALTHY_AFTER_FAILURE_MS = 15_000;

/** Whether the audit log can be written, without which nothing runs. */
export class HealthCheck {
  #failedAt = Number.NEGATIVE_INFINITY;
  #lastCheck = { at: Number.NEGATIVE_INFINITY, isWritable: false };

  constructor(
    private readonly audit: AuditLog,
    private readonly directory: string,
  ) {}

  noteFailedWrite(): void {
    this.#failedAt = performance.now();
  }

  get isHealthy(): boolean {
    const now = performance.now();
    if (now - this.#lastCheck.at >= CACHE_MS) this.#lastCheck = { at: now, isWritable: this.#isWritable() };
    return this.#lastCheck.isWritable && now - this.#failedAt >= UNHEALTHY_AFTER_FAILURE_MS;
  }

  #isWritable(): boolean {
    try {
      this.audit.assertWritable();
      probeWrite(this.directory);
      return true;
    } catch {
      return false;
    }
  }
}
