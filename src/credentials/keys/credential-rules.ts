// At level high a credential is brokered only where a rule says so. Elsewhere, not even its public parts are shown.
import { hostConditionOf } from "../../policy/network/host-condition.js";
import type { Policy } from "../../policy/policy.js";
import type { Destination } from "../../policy/request.js";
import { listOf } from "../../policy/rules/rule-schema.js";
import { wordGlob } from "../../shell/word-glob.js";

/** Whether some rule may allow this use, or ask about it. The judge still decides each one. */
export const hasRuleFor = ({ rules }: Policy, credential: "ssh" | "sign", destination?: Destination): boolean =>
  rules.onAccess.credential.some(
    ({ definition }) =>
      definition.decision !== "deny" &&
      wordGlob(listOf(definition.credential).map((glob) => glob.toLowerCase())).test(credential) &&
      (!destination || definition.host === undefined || hostConditionOf(definition).matches(destination)),
  );

export const mayBeUsed = (policy: Policy, credential: "ssh" | "sign"): boolean =>
  policy.level !== "high" || hasRuleFor(policy, credential);
