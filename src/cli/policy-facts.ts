import { homeOf } from "../common/locations.js";
import { factsFor, ownFoldersOf } from "../gateway/facts.js";
import { localPrincipal } from "../identity/principal.js";
import type { Facts } from "../policy/facts.js";
import type { PolicyInputs } from "../policy/load.js";
import type { Policy } from "../policy/policy.js";
import { locationsUnder } from "./served-policy.js";

/** What the daemon would know of a new terminal in the workspace. */
export function factsOf(inputs: PolicyInputs, policy: Policy, name: string = inputs.workspace): Facts {
  const { env, workspace } = inputs;
  const caller = { policy, workspace, home: homeOf(env), principal: localPrincipal(name) };
  return factsFor(caller, ownFoldersOf(locationsUnder(inputs)), workspace);
}
