import { homeOf, locationsOf } from "../common/locations.js";
import { localPrincipal } from "../identity/principal.js";
import type { Facts } from "../policy/facts.js";
import type { PolicyInputs } from "../policy/load.js";
import { localFiles } from "../policy/local-files.js";
import type { Policy } from "../policy/policy.js";

/** What the daemon would know of a new terminal in the workspace. */
export function factsOf({ env, workspace }: PolicyInputs, policy: Policy, name: string = workspace): Facts {
  const { config, state } = locationsOf(env);
  const own = [config, state];
  return {
    policy,
    workspace,
    home: homeOf(env),
    cwd: workspace,
    principal: localPrincipal(name),
    own,
    files: localFiles(),
  };
}
