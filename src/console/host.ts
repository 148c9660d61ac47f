import type { Logger } from "pino";
import type { Locations } from "../common/locations.js";
import type { Client } from "../gateway/client.js";
import type { Desk } from "../gateway/desk.js";
import type { Settings } from "../policy/policy.js";

/** What the daemon lends its console. */
export interface ConsoleHost {
  readonly locations: Locations;
  readonly desk: Desk;
  readonly clients: ReadonlySet<Client>;
  readonly settings: () => Settings;
  readonly logger: Logger;
}
