import { join } from "node:path";
import { actingAs, NOBODY } from "../common/acting.js";
import { digestOf } from "../common/digests.js";
import { GateError } from "../common/errors.js";
import { homeOf } from "../common/locations.js";
import type { Client } from "../gateway/client.js";
import { factsFor, ownFoldersOf } from "../gateway/facts.js";
import { localPrincipal } from "../identity/principal.js";
import { assertMay, may, type Person } from "../identity/roles.js";
import { type ExplainedCommand, explain } from "../policy/explain.js";
import { loadPolicy } from "../policy/load.js";
import type { PathLists, Policy } from "../policy/policy.js";
import type { SourcedRule } from "../policy/rule-set.js";
import type { Decision, Match } from "../policy/verdict.js";
import type { ConsoleHost } from "./host.js";

type Subject = Pick<Client, "principal" | "workspace" | "home" | "policy"> &
  Partial<Pick<Client, "layers" | "policyFault" | "account">>;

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

export interface Explanation {
  readonly decision: Decision;
  readonly rules: readonly Match[];
  readonly commands: readonly ExplainedCommand[];
}

const NEW_AGENT = "new";

/** On a service it is nobody's: an admin is not root, and root's own files bind no caller. */
function newAgent({ locations: { isService } }: ConsoleHost): Subject {
  const account = isService && NOBODY;
  const env = account ? { HOME: account.home } : process.env;
  const home = homeOf(env);
  const workspace = join(home, "new-project");
  const policy = actingAs(account, () => loadPolicy({ env, workspace, tightensOnly: isService }));
  return { principal: localPrincipal(workspace, account?.name), workspace, home, policy, account };
}

const idOf = ({ principal, workspace, inputs }: Client): string => digestOf([principal, workspace, inputs]);

/** Each agent has a policy of its own, from its workspace and flags. */
function connected({ clients }: ConsoleHost, person: Person): Map<string, Subject> {
  const visible = [...clients].filter(({ principal }) => may(person, "see", principal));
  for (const client of visible) client.refresh();
  return new Map(visible.map((client) => [idOf(client), client]));
}

/** Explaining looks at the disk with the agent's rights, so it is for those who could type in its terminal. */
const EXPLAINING = "type";

export function policyViews(host: ConsoleHost, person: Person): PolicyView[] {
  const subjects = connected(host, person);
  if (subjects.size === 0 && may(person, "see")) subjects.set(NEW_AGENT, newAgent(host));
  return [...subjects].map(([id, { principal, workspace, policy, layers, policyFault }]) => ({
    id,
    principal: id === NEW_AGENT ? undefined : principal,
    workspace,
    enforcement: layers?.enforcement,
    shortfall: layers?.shortfall,
    fault: policyFault,
    may_explain: may(person, EXPLAINING, id === NEW_AGENT ? undefined : principal),
    level: policy.level,
    hash: policy.hash,
    files: policy.files,
    warnings: policy.warnings,
    paths: policy.paths,
    rules: policy.rules.all.map(({ definition, source, layer }) => ({ definition, source, layer })),
  }));
}

/** As `ptygate policy explain` would in that agent's workspace. Nothing runs. */
export function explainUnder(host: ConsoleHost, person: Person, id: string, command: string): Explanation {
  if (id === NEW_AGENT) assertMay(person, EXPLAINING);
  const subject = id === NEW_AGENT ? newAgent(host) : connected(host, person).get(id);
  if (!subject) throw new GateError("not_found", { what: "That agent has left.", next: "Open this page again." });
  assertMay(person, EXPLAINING, subject.principal);
  const own = ownFoldersOf(host.locations);
  const { commands, verdict } = actingAs(subject.account, () =>
    explain(command, factsFor(subject, own, subject.workspace)),
  );
  return { decision: verdict.decision, rules: verdict.rules, commands };
}
