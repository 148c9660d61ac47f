import { join } from "node:path";
import { digestOf } from "../common/digests.js";
import { GateError } from "../common/errors.js";
import { NOBODY, runAsUser } from "../common/impersonation.js";
import { homeOf } from "../common/locations.js";
import type { Client } from "../gateway/client.js";
import { factsFor, ownDirectoriesOf } from "../gateway/pipeline/facts.js";
import { localPrincipal } from "../identity/principal.js";
import { assertMay, may, type Person } from "../identity/roles.js";
import { type ExplainedCommand, explain } from "../policy/explain.js";
import { loadPolicy } from "../policy/load/load-policy.js";
import type { PathLists, Policy } from "../policy/policy.js";
import type { SourcedRule } from "../policy/rules/rule-set.js";
import type { Decision, Match } from "../policy/verdict.js";
import type { ConsoleContext } from "./context.js";

type PolicyTarget = Pick<Client, "principal" | "workspace" | "home" | "policy"> &
  Partial<Pick<Client, "enforcement" | "policyError" | "account">>;

export interface PolicyView extends Pick<Policy, "level" | "hash" | "files" | "warnings"> {
  readonly id: string;
  /** Absent for the policy that a new agent would get. */
  readonly principal?: string;
  readonly workspace: string;
  readonly enforcement?: readonly string[];
  readonly shortfall?: string;
  readonly fault?: string;
  readonly may_explain: boolean;
  readonly paths: PathLists;
  readonly rules: readonly SourcedRule[];
}

export interface ExplanationView {
  readonly decision: Decision;
  readonly rules: readonly Match[];
  readonly commands: readonly ExplainedCommand[];
}

const NEW_AGENT = "new";

/** On a service it is loaded as `nobody`: an admin is not root, and root's own policy files apply to no caller. */
function newAgent({ locations: { isService } }: ConsoleContext): PolicyTarget {
  const account = isService && NOBODY;
  const env = account ? { HOME: account.home } : process.env;
  const home = homeOf(env);
  const workspace = join(home, "new-project");
  const policy = runAsUser(account, () => loadPolicy({ env, workspace, tightensOnly: isService }));
  return { principal: localPrincipal(workspace, account?.name), workspace, home, policy, account };
}

const idOf = ({ principal, workspace, inputs }: Client): string => digestOf([principal, workspace, inputs]);

/** Each agent has a policy of its own, from its workspace and flags. */
function connectedAgents({ clients }: ConsoleContext, person: Person): Map<string, PolicyTarget> {
  const visible = [...clients].filter(({ principal }) => may(person, "see", principal));
  for (const client of visible) client.reloadPolicy();
  return new Map(visible.map((client) => [idOf(client), client]));
}

/** Explaining reads the disk with the agent's rights, so it needs the right to type in that agent's terminal. */
const EXPLAIN_RIGHT = "type";

export function policyViews(context: ConsoleContext, person: Person): PolicyView[] {
  const targets = connectedAgents(context, person);
  if (targets.size === 0 && may(person, "see")) targets.set(NEW_AGENT, newAgent(context));
  return [...targets].map(([id, { principal, workspace, policy, enforcement, policyError }]) => ({
    id,
    principal: id === NEW_AGENT ? undefined : principal,
    workspace,
    enforcement: enforcement?.stages,
    shortfall: enforcement?.shortfall,
    fault: policyError,
    may_explain: may(person, EXPLAIN_RIGHT, id === NEW_AGENT ? undefined : principal),
    level: policy.level,
    hash: policy.hash,
    files: policy.files,
    warnings: policy.warnings,
    paths: policy.paths,
    rules: policy.rules.all.map(({ definition, source, layer }) => ({ definition, source, layer })),
  }));
}

/** Like `ptygate policy explain` in that agent's workspace. Nothing runs. */
export function explainCommand(context: ConsoleContext, person: Person, id: string, command: string): ExplanationView {
  if (id === NEW_AGENT) assertMay(person, EXPLAIN_RIGHT);
  const target = id === NEW_AGENT ? newAgent(context) : connectedAgents(context, person).get(id);
  if (!target) throw new GateError("not_found", { what: "That agent has left.", next: "Open this page again." });
  assertMay(person, EXPLAIN_RIGHT, target.principal);
  const ownDirectories = ownDirectoriesOf(context.locations);
  const { commands, verdict } = runAsUser(target.account, () =>
    explain(command, factsFor(target, ownDirectories, target.workspace)),
  );
  return { decision: verdict.decision, rules: verdict.rules, commands };
}
