// If the host's service runs, a user's agents get its policy, so that is the one that the commands must show.
import { userInfo } from "node:os";
import type { Command } from "commander";
import { homeOf, type Locations, locationsOf, SERVICE_LOCATIONS } from "../../common/locations.js";
import { factsFor, ownDirectoriesOf } from "../../gateway/pipeline/facts.js";
import { tighteningOnly } from "../../gateway/service-inputs.js";
import { localPrincipal } from "../../identity/principal.js";
import type { Facts } from "../../policy/facts.js";
import type { PolicyInputs } from "../../policy/load/sources.js";
import type { Policy } from "../../policy/policy.js";
import { isServiceRunning } from "../daemon/human-client.js";
import { policyInputsOf } from "../options.js";

export function currentUser(): { name: string; home: string } {
  const { username: name, homedir: home } = userInfo();
  return { name, home };
}

/** The policy inputs that the gate would use for a client started with these flags. */
export async function effectivePolicyInputs(command: Command): Promise<PolicyInputs> {
  const inputs = policyInputsOf(command);
  return (await isServiceRunning()) ? tighteningOnly(inputs, currentUser()) : inputs;
}

export const locationsForInputs = ({ env, tightensOnly }: PolicyInputs): Locations =>
  tightensOnly ? SERVICE_LOCATIONS : locationsOf(env);

/** The facts that the daemon would use for a new terminal in the workspace. */
export function workspaceFacts(inputs: PolicyInputs, policy: Policy, name: string = inputs.workspace): Facts {
  const { env, workspace } = inputs;
  const caller = { policy, workspace, home: homeOf(env), principal: localPrincipal(name) };
  return factsFor(caller, ownDirectoriesOf(locationsForInputs(inputs)), workspace);
}
