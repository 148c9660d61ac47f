import type { Logger } from "pino";
import type { Collector } from "../audit/export/collector.js";
import { Forwarder } from "../audit/export/forwarder.js";
import type { Locations } from "../common/locations.js";
import type { Settings } from "../policy/policy.js";

/** Sends the audit log to the collector that the settings name, whenever they name one. */
export function startForwarding(locations: Locations, settings: () => Settings, logger: Logger): Forwarder {
  function collector(): Collector | undefined {
    const { forward_url: url, forward_token_file: tokenFile } = settings().audit;
    return url === undefined ? undefined : { url, tokenFile };
  }
  return new Forwarder(locations, collector, (level, message) => logger[level](message));
}
