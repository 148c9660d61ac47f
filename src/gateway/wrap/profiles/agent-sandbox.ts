// The sandbox of a wrapped agent: a terminal's, with its private folder, and without the caches that hold code.
import type { AgentFacts } from "../../../policy/facts.js";
import { joinNeeds } from "../../../policy/needs.js";
import type { Confinement } from "../../../sandbox/confinement.js";
import type { Client } from "../../client.js";
import type { Confiner } from "../../elevation/confiner.js";
import { credentialOwnerOf } from "../../network/credential-owner.js";
import { protectCodeCaches } from "./code-caches.js";
import type { ProfileSetup, ProfileSite } from "./profile-site.js";

export interface LaunchParts {
  readonly confiner: Confiner;
  /** A folder of this OS user that no sandbox can reach. */
  readonly runFolder: string;
}

export function siteOf(client: Client, cwd: string, { confiner, runFolder }: LaunchParts): ProfileSite {
  const ofTerminals = confiner.profileFor(client);
  const zones = ofTerminals.confinement?.zones;
  if (!zones) throw new Error("The sandbox is missing.");
  return { owner: credentialOwnerOf({ client }, confiner, ofTerminals, runFolder, ofTerminals), cwd, zones };
}

export const pathFactsOf = ({ read, write, aliases }: ProfileSetup): AgentFacts => ({
  readable: [...read, ...aliases.keys()],
  writable: write,
});

/** `root` has the private folders. */
export function agentConfinement(
  client: Client,
  confiner: Confiner,
  { owner }: ProfileSite,
  { read, write, hide, root, aliases, env }: ProfileSetup & { readonly root?: string },
): Confinement {
  const { confinement } = confiner.profileHiding(client, joinNeeds([{ read, write }]), hide, "policies/agents");
  if (!confinement) throw new Error("The sandbox is missing.");
  const { zones, sandbox } = confinement;
  protectCodeCaches(confinement, owner);
  // Where home is the workspace, the daemon's part of the folder would be writable too.
  if (root && sandbox.kind === "bubblewrap" && zones.accessAt(root) === "write") {
    zones.set(root, { access: "read" });
    for (const path of write) zones.allowWrite(path);
  }
  for (const [path, source] of sandbox.kind === "bubblewrap" ? aliases : []) {
    const isShown = zones.isVisible(source) && !zones.hasHiddenInside(source);
    if (isShown && !zones.isVisible(path)) zones.set(path, { access: "read", source });
  }
  return {
    ...confinement,
    env: Object.fromEntries(Object.entries(confinement.env).filter(([name]) => !(name in env))),
  };
}
