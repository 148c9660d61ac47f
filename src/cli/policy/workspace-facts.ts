import { homeOf } from "../../common/locations.js";
import { factsFor, ownDirectoriesOf } from "../../gateway/pipeline/facts.js";
import { localPrincipal } from "../../identity/principal.js";
import type { Facts } from "../../policy/facts.js";
import type { PolicyInputs } from "../../policy/load/load-policy.js";
import type { Policy } from "../../policy/policy.js";
import { locationsForInputs } from "./effective-inputs.js";

/** What the daemon would know of a new terminal in the workspace. */
export function workspaceFacts(inputs: PolicyInputs, policy: Policy, name: string = inputs.workspace): Facts {
  const { env, workspace } = inputs;
  const caller = { policy, workspace, home: homeOf(env), principal: localPrincipal(name) };
  return factsFor(caller, ownDirectoriesOf(locationsForInputs(inputs)), workspace);
}
