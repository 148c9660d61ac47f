import { createHash } from "node:crypto";
import { join } from "node:path";
import { GateError } from "../common/errors.js";
import { homeOf } from "../common/locations.js";
import type { Client } from "../gateway/client.js";
import { factsFor, ownFoldersOf } from "../gateway/facts.js";
import { localPrincipal } from "../identity/principal.js";
import { type ExplainedCommand, explain } from "../policy/explain.js";
import { loadPolicy } from "../policy/load.js";
import type { PathLists, Policy } from "../policy/policy.js";
import type { SourcedRule } from "../policy/rule-set.js";
import type { Decision, Match } from "../policy/verdict.js";
import type { ConsoleHost } from "./host.js";

type Subject = Pick<Client, "principal" | "workspace" | "home" | "policy"> &
  Partial<Pick<Client, "layers" | "policyFault">>;

export interface PolicyView extends Pick<Policy, "level" | "hash" | "files" | "warnings"> {
  readonly id: string;
  /** Absent for the policy that a new agent would get. */
  readonly principal?: string;
  readonly workspace: string;
  readonly enforcement?: readonly string[];
  readonly shortfall?: string;
  readonly fault?: string;
  readonly paths: PathLists;
  readonly rules: readonly SourcedRule[];
}

export interface Explanation {
  readonly decision: Decision;
  readonly rules: readonly Match[];
  readonly commands: readonly ExplainedCommand[];
}

const NEW_AGENT = "new";

function newAgent(): Subject {
  const home = homeOf(process.env);
  const workspace = join(home, "new-project");
  const policy = loadPolicy({ env: process.env, workspace });
  return { principal: localPrincipal(workspace), workspace, home, policy };
}

const idOf = ({ principal, workspace, inputs }: Client): string =>
  createHash("sha256")
    .update(JSON.stringify([principal, workspace, inputs]))
    .digest("hex");

/** Each agent has a policy of its own, from its workspace and flags. */
function connected({ clients }: ConsoleHost): Map<string, Subject> {
  for (const client of clients) client.refresh();
  return new Map([...clients].map((client) => [idOf(client), client]));
}

export function policyViews(host: ConsoleHost): PolicyView[] {
  const subjects = connected(host);
  if (subjects.size === 0) subjects.set(NEW_AGENT, newAgent());
  return [...subjects].map(([id, { principal, workspace, policy, layers, policyFault }]) => ({
    id,
    principal: id === NEW_AGENT ? undefined : principal,
    workspace,
    enforcement: layers?.enforcement,
    shortfall: layers?.shortfall,
    fault: policyFault,
    level: policy.level,
    hash: policy.hash,
    files: policy.files,
    warnings: policy.warnings,
    paths: policy.paths,
    rules: policy.rules.all.map(({ definition, source, layer }) => ({ definition, source, layer })),
  }));
}

/** As `ptygate policy explain` would in that agent's workspace. Nothing runs. */
export function explainUnder(host: ConsoleHost, id: string, command: string): Explanation {
  const subject = id === NEW_AGENT ? newAgent() : connected(host).get(id);
  if (!subject) throw new GateError("not_found", { what: "That agent has left.", next: "Open this page again." });
  const { commands, verdict } = explain(command, factsFor(subject, ownFoldersOf(host.locations), subject.workspace));
  return { decision: verdict.decision, rules: verdict.rules, commands };
}
