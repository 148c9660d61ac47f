// Where the host's service runs, it is the service's policy that a user's agents get, and the one to tell them of.
import { userInfo } from "node:os";
import type { Command } from "commander";
import { type Locations, locationsOf, SERVICE_LOCATIONS } from "../../common/locations.js";
import { tryConnectService } from "../../daemon/sockets/unix-socket.js";
import { tighteningOnly } from "../../gateway/service-inputs.js";
import type { PolicyInputs } from "../../policy/load/load-policy.js";
import { policyInputsOf } from "../options.js";

export function currentUser(): { name: string; home: string } {
  const { username: name, homedir: home } = userInfo();
  return { name, home };
}

/** What the gate would make of a client that is started with these flags. */
export async function effectivePolicyInputs(command: Command): Promise<PolicyInputs> {
  const inputs = policyInputsOf(command);
  const service = await tryConnectService("human");
  service?.destroy();
  return service ? tighteningOnly(inputs, currentUser()) : inputs;
}

export const locationsForInputs = ({ env, tightensOnly }: PolicyInputs): Locations =>
  tightensOnly ? SERVICE_LOCATIONS : locationsOf(env);
