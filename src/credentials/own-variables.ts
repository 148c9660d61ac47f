import { join } from "node:path";
import type { Environment } from "../common/locations.js";
import type { CredentialOwner } from "./broker.js";

/** npx, pnpm and yarn export their project's .npmrc as lower-case variables to what they start, such as the client. */
export function ownVariables({ env, agentCanChange }: Pick<CredentialOwner, "env" | "agentCanChange">): Environment {
  const project = env.npm_config_local_prefix;
  if (!env.npm_config_user_agent || (project && !agentCanChange(join(project, ".npmrc")))) return env;
  return Object.fromEntries(Object.entries(env).filter(([name]) => !/^p?npm_config_/.test(name)));
}
