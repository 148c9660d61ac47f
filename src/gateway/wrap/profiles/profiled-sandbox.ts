// The sandbox of a known client. Import this file lazily: it loads parsers that a plain command does not need.
import type { AgentFacts } from "../../../policy/facts.js";
import { joinNeeds } from "../../../policy/needs.js";
import { hostMatcher } from "../../../policy/network/host-pattern.js";
import type { Client } from "../../client.js";
import type { Confiner, ExecutionProfile } from "../../elevation/confiner.js";
import { credentialOwnerOf } from "../../network/credential-owner.js";
import { type AppliedProfile, applyProfile } from "./apply-profile.js";
import { protectCodeCaches } from "./code-caches.js";
import type { AgentProfile } from "./profile-schema.js";

export interface ProfiledSandbox {
  readonly execution: ExecutionProfile;
  readonly applied: AppliedProfile;
}

interface Run {
  readonly file: string;
  readonly args: readonly string[];
  readonly cwd: string;
  readonly runFolder: string;
}

function factsOf({ process }: AgentProfile, applied: AppliedProfile): Required<AgentFacts> {
  const [isService, isTelemetry] = [hostMatcher(applied.hosts), hostMatcher(process.quiet_hosts ?? [])];
  return {
    readable: [...applied.read, ...applied.aliases.keys()],
    writable: applied.write,
    hostRole: (destination) =>
      isService(destination) ? "service" : isTelemetry(destination) ? "telemetry" : undefined,
  };
}

export function profiledSandbox(profile: AgentProfile, client: Client, confiner: Confiner, run: Run): ProfiledSandbox {
  const ofTerminals = confiner.profileFor(client);
  const zones = ofTerminals.confinement?.zones;
  if (!zones) throw new Error("A profile needs a sandbox.");
  const owner = credentialOwnerOf({ client }, confiner, ofTerminals, run.runFolder, ofTerminals);
  const applied = applyProfile({ owner, cwd: run.cwd, zones }, profile, run.file, run.args);
  const { read, write, hide, root, aliases, tokens } = applied;
  const source = `policies/agents/${profile.name}.toml`;
  const { confinement } = confiner.profileHiding(client, joinNeeds([{ read, write }]), hide, source);
  if (!confinement) throw new Error("A profile needs a sandbox.");
  protectCodeCaches(confinement, client.home);
  // Where home is the workspace, the daemon's part of the folder would be writable too.
  if (confinement.zones.accessAt(root) === "write") {
    confinement.zones.set(root, { access: "read" });
    for (const path of write) confinement.zones.allowWrite(path);
  }
  for (const [path, target] of confinement.sandbox.kind === "bubblewrap" ? aliases : []) {
    const isShown = confinement.zones.isVisible(target) && !confinement.zones.hasHiddenInside(target);
    if (isShown && !confinement.zones.isVisible(path)) confinement.zones.set(path, { access: "read", source: target });
  }
  const env = Object.fromEntries(Object.entries(confinement.env).filter(([name]) => !(name in applied.env)));
  const agent = { facts: factsOf(profile, applied), tokens };
  return { execution: { isGated: true, confinement: { ...confinement, env }, agent }, applied };
}
