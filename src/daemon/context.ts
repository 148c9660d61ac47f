import type { Logger } from "pino";
import type { AuditLog } from "../audit/write/audit-log.js";
import type { Locations } from "../common/locations.js";
import type { Client } from "../gateway/client.js";
import type { Gateway } from "../gateway/gateway.js";
import type { Settings } from "../policy/policy.js";
import type { Authenticator } from "./authenticator.js";
import type { SharedLimits } from "./shared-limits.js";

/** What the daemon shares with its subsystems. */
export interface DaemonContext {
  readonly locations: Locations;
  readonly gateway: Gateway;
  readonly authenticator: Authenticator;
  readonly audit: AuditLog;
  readonly clients: Set<Client>;
  readonly sharedLimits: SharedLimits;
  readonly settings: () => Settings;
  readonly logger: Logger;
  /** Aborted when the daemon begins to stop. */
  readonly signal: AbortSignal;
}
