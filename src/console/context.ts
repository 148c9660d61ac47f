import type { Logger } from "pino";
import type { AccessEvent } from "../audit/events.js";
import type { Locations } from "../common/locations.js";
import type { Problem } from "../common/problem.js";
import type { Client } from "../gateway/client.js";
import type { OperatorApi } from "../gateway/human/operator-api.js";
import type { PersonDirectory } from "../identity/person-directory.js";
import type { Person } from "../identity/roles.js";
import type { Settings } from "../policy/policy.js";

/** What the console needs from the daemon. */
export interface ConsoleContext {
  readonly locations: Locations;
  readonly operatorApi: OperatorApi;
  readonly people: PersonDirectory;
  readonly record: (event: AccessEvent) => void;
  readonly clients: ReadonlySet<Client>;
  readonly problems: (person: Person) => readonly Problem[];
  readonly settings: () => Settings;
  readonly logger: Logger;
}
