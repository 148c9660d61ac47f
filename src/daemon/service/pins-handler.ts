// Only the service can read its policy and pins, so its users reach them through the human socket.
import { z } from "zod";
import { digestOf } from "../../common/digests.js";
import { GateError } from "../../common/errors.js";
import { SERVICE_LOCATIONS } from "../../common/locations.js";
import type { Gateway } from "../../gateway/gateway.js";
import { assertMay, may, type Person } from "../../identity/roles.js";
import { loadPolicy } from "../../policy/load/load-policy.js";
import { ToolPins, type UpstreamReview } from "../../upstream/pins.js";
import { SYSTEM_ONLY } from "../settings.js";

export const pinsCommandSchema = z.object({
  op: z.literal("pins"),
  /** `digest` covers the changes that the person was shown. */
  accept: z.object({ name: z.string(), digest: z.string() }).optional(),
});

export function runPinsCommand(
  { accept }: z.infer<typeof pinsCommandSchema>,
  person: Person,
  gateway: Gateway,
): UpstreamReview[] {
  if (accept) assertMay(person, "administer");
  const { upstreams, arguments: declared } = loadPolicy({ env: SYSTEM_ONLY, workspace: "/", tightensOnly: true });
  const all = upstreams.map((upstream) => new ToolPins(SERVICE_LOCATIONS.state, upstream, "/"));
  if (accept) {
    const pins = all.find(({ upstream }) => upstream.name === accept.name);
    const changes = pins?.review().changes ?? [];
    if (!pins || accept.digest !== digestOf(changes)) {
      const why = "The tools have changed.";
      throw new GateError("stale", { what: "Nothing was trusted.", why, next: "Look again." });
    }
    const tools = changes.map(({ after }) => after);
    gateway.upstreams.recordTrust(accept.name, person.name, tools);
    pins.accept(tools);
  }
  const reviews = all.map((pins) => pins.review(declared));
  // An error may quote what another user's instance of the server printed.
  return may(person, "see")
    ? reviews
    : reviews.map((review) => ({ ...review, definition: {}, fault: undefined, warning: undefined }));
}
