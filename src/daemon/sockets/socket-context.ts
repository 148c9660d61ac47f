import type { Socket } from "node:net";
import type { WebConsole } from "../../console/web-console.js";
import type { Person } from "../../identity/roles.js";
import type { DaemonContext } from "../context.js";
import type { NetworkServices } from "../network-services.js";
import type { TokenService } from "../token-service.js";
import type { ConnectionTracker } from "./connection-tracker.js";
import type { DaemonStatus } from "./protocol.js";

/** What the handlers of the two sockets need from the daemon. */
export interface SocketContext extends DaemonContext {
  readonly connections: ConnectionTracker;
  readonly tokens: TokenService;
  readonly network: NetworkServices;
  readonly console: WebConsole;
  /** The connections of `approvals --watch`. */
  readonly watchers: Set<Socket>;
  status(person: Person): DaemonStatus;
  stop(cause: string): void;
  stopIfIdle(): boolean;
}
