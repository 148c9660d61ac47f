// The launch of a known client. Import this file lazily: it loads parsers that a plain command does not need.
import type { AgentFacts } from "../../../policy/facts.js";
import { joinNeeds } from "../../../policy/needs.js";
import { hostMatcher } from "../../../policy/network/host-pattern.js";
import type { Confinement } from "../../../sandbox/confinement.js";
import { realPathOf } from "../../../sandbox/disk.js";
import type { Client } from "../../client.js";
import type { Confiner } from "../../elevation/confiner.js";
import { credentialOwnerOf } from "../../network/credential-owner.js";
import type { WrapRequest } from "../protocol.js";
import { type AppliedProfile, applyProfile } from "./apply-profile.js";
import { protectCodeCaches } from "./code-caches.js";
import { commandTextOf, isHelper, isOwnProgram, isPreamble, type Program } from "./own-processes.js";
import type { AgentProfile } from "./profile-schema.js";

function factsOf({ process }: AgentProfile, applied: AppliedProfile): Required<AgentFacts> {
  const [isService, isTelemetry] = [hostMatcher(applied.hosts), hostMatcher(process.quiet_hosts ?? [])];
  return {
    readable: [...applied.read, ...applied.aliases.keys()],
    writable: applied.write,
    hostRole: (destination) =>
      isService(destination) ? "service" : isTelemetry(destination) ? "telemetry" : undefined,
  };
}

function confinementOf(
  { name }: AgentProfile,
  applied: AppliedProfile,
  client: Client,
  confiner: Confiner,
): Confinement {
  const { read, write, hide, root, aliases } = applied;
  const { confinement } = confiner.profileHiding(
    client,
    joinNeeds([{ read, write }]),
    hide,
    `policies/agents/${name}.toml`,
  );
  if (!confinement) throw new Error("The sandbox is missing.");
  const { zones, sandbox } = confinement;
  protectCodeCaches(confinement, client.home);
  // Where home is the workspace, the daemon's part of the folder would be writable too.
  if (sandbox.kind === "bubblewrap" && zones.accessAt(root) === "write") {
    zones.set(root, { access: "read" });
    for (const path of write) zones.allowWrite(path);
  }
  for (const [path, source] of sandbox.kind === "bubblewrap" ? aliases : []) {
    const isShown = zones.isVisible(source) && !zones.hasHiddenInside(source);
    if (isShown && !zones.isVisible(path)) zones.set(path, { access: "read", source });
  }
  const env = Object.entries(confinement.env).filter(([variable]) => !(variable in applied.env));
  return { ...confinement, env: Object.fromEntries(env) };
}

export function profiledLaunch(
  profile: AgentProfile,
  file: string,
  { argv, cwd }: WrapRequest,
  client: Client,
  { confiner, runFolder }: { readonly confiner: Confiner; readonly runFolder: string },
) {
  const ofTerminals = confiner.profileFor(client);
  const zones = ofTerminals.confinement?.zones;
  if (!zones) throw new Error("The sandbox is missing.");
  const owner = credentialOwnerOf({ client }, confiner, ofTerminals, runFolder, ofTerminals);
  const applied = applyProfile({ owner, cwd, zones }, profile, file, argv.slice(1));
  const confinement = confinementOf(profile, applied, client, confiner);
  const start = confinement.zones.isVisible(file) ? file : (realPathOf(file) ?? file);
  return {
    program: { argv: [start, ...applied.args] as const, cwd, env: { ...client.keptEnv, ...applied.env } },
    profile: { isGated: true, confinement, agent: { facts: factsOf(profile, applied), tokens: applied.tokens } },
    notices: applied.notices,
    isOwnProgram: (program: Program) => isOwnProgram(profile, applied.packages, program),
    isHelper: (program: Program) => isHelper(profile, confinement.zones, program),
    isPreamble: (program: Program) => isPreamble(profile, confinement.zones, program),
    commandIn: (script: string) => commandTextOf(profile, script),
    finish: applied.finish,
  };
}
