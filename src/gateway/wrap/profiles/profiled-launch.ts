// The launch of a known client. Import this file lazily: it loads parsers that a plain command does not need.
import type { AgentFacts } from "../../../policy/facts.js";
import { hostMatcher } from "../../../policy/network/host-pattern.js";
import { realPathOf } from "../../../sandbox/disk.js";
import type { Client } from "../../client.js";
import type { WrapRequest } from "../protocol.js";
import { agentConfinement, type LaunchParts, pathFactsOf, siteOf } from "./agent-sandbox.js";
import { type AppliedProfile, applyProfile } from "./apply-profile.js";
import { commandTextOf, isHelper, isOwnProgram, isPreamble, type Program } from "./own-processes.js";
import type { AgentProfile } from "./profile-schema.js";

function factsOf({ process }: AgentProfile, applied: AppliedProfile): AgentFacts {
  const [isService, isTelemetry] = [hostMatcher(applied.hosts), hostMatcher(process.quiet_hosts ?? [])];
  return {
    ...pathFactsOf(applied),
    hostRole: (destination) =>
      isService(destination) ? "service" : isTelemetry(destination) ? "telemetry" : undefined,
  };
}

export function profiledLaunch(
  profile: AgentProfile,
  file: string,
  { argv, cwd }: WrapRequest,
  client: Client,
  parts: LaunchParts,
) {
  const site = siteOf(client, cwd, parts);
  const applied = applyProfile(site, profile, file, argv.slice(1));
  const confinement = agentConfinement(client, parts.confiner, site, applied);
  const kept = Object.entries(client.keptEnv).map(([name, value]) => [name, applied.withPlaceholders(value)] as const);
  const start = confinement.zones.isVisible(file) ? file : (realPathOf(file) ?? file);
  return {
    program: { argv: [start, ...applied.args] as const, cwd, env: { ...Object.fromEntries(kept), ...applied.env } },
    profile: { isGated: true, confinement, agent: { facts: factsOf(profile, applied), tokens: applied.tokens } },
    notices: applied.notices,
    isOwnProgram: (program: Program) => isOwnProgram(profile, applied.packages, program, confinement.zones),
    isHelper: (program: Program) => isHelper(profile, confinement.zones, program, applied.packages),
    isPreamble: (program: Program) => isPreamble(profile, confinement.zones, program),
    commandIn: (script: string) => commandTextOf(profile, script),
    finish: applied.finish,
  };
}
