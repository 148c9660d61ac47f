import { homeOf, locationsOf } from "../common/locations.js";
import { factsFor, ownFoldersOf } from "../gateway/facts.js";
import { localPrincipal } from "../identity/principal.js";
import type { Facts } from "../policy/facts.js";
import type { PolicyInputs } from "../policy/load.js";
import type { Policy } from "../policy/policy.js";

/** What the daemon would know of a new terminal in the workspace. */
export function factsOf({ env, workspace }: PolicyInputs, policy: Policy, name: string = workspace): Facts {
  const caller = { policy, workspace, home: homeOf(env), principal: localPrincipal(name) };
  return factsFor(caller, ownFoldersOf(locationsOf(env)), workspace);
}
