import type { CredentialOwner } from "../../credentials/broker.js";
import { agentCanChange, type Confiner, type ExecutionProfile } from "../elevation/confiner.js";
import type { ExecOwner } from "../exec/exec-owner.js";

export function credentialOwnerOf(
  { client, terminal }: Pick<ExecOwner, "client" | "terminal">,
  confiner: Confiner,
  profile: ExecutionProfile,
  runFolder: string,
  ofTerminals = terminal && profile,
): CredentialOwner {
  // An upstream server may be able to write less than the agent's terminals can.
  const canChange = (path: string): boolean => {
    ofTerminals ??= confiner.profileFor(client);
    return [...new Set([profile, ofTerminals])].some((one) => agentCanChange(client, one, path));
  };
  return {
    get policy() {
      return client.policy;
    },
    home: client.home,
    workspace: client.workspace,
    env: client.env,
    runFolder,
    trustedProgram(name) {
      const program = confiner.trustedProgram(client, name, profile);
      return program && !canChange(program) ? program : undefined;
    },
    agentCanChange: canChange,
  };
}
