// Resolves an upstream's settings for one client: its credentials and its variables.

import { GateError } from "../../common/errors.js";
import type { Account } from "../../common/impersonation.js";
import type { Environment } from "../../common/locations.js";
import { variableMatcher } from "../../policy/environment-filter.js";
import type { Policy } from "../../policy/policy.js";
import { listOf } from "../../policy/rules/rule-schema.js";
import type { Upstream, UpstreamDefinition } from "../../policy/upstream/upstream-schema.js";
import { basicLoginOf, expandVariables, secretsOf, secretVariablesOf } from "../../policy/upstream/upstream-secrets.js";

interface ClientContext {
  readonly env: Environment;
  readonly workspace: string;
  readonly account?: Account;
}

export interface ResolvedUpstream {
  /** With the client's variables expanded, and those that it `needs` added to its `env`. */
  readonly definition: UpstreamDefinition;
  readonly missing: readonly string[];
  readonly secrets: readonly string[];
  /** A service's caller has chosen the host that would get the system's credentials. */
  readonly isDiverted: boolean;
}

export const pickVariables = (env: Environment, test: (name: string) => boolean): Record<string, string> =>
  Object.fromEntries(Object.entries(env).flatMap(([name, value]) => (value && test(name) ? [[name, value]] : [])));

const originOf = ({ url = "" }: UpstreamDefinition): string | undefined =>
  URL.canParse(url) ? new URL(url).origin : undefined;

export function resolveUpstream(
  { definition: given }: Upstream,
  { env, workspace, account }: ClientContext,
): ResolvedUpstream {
  const { definition: expanded, missing } = expandVariables(given, { ...env, workspace });
  const definition = {
    ...expanded,
    env: { ...pickVariables(env, variableMatcher(listOf(expanded.needs?.env))), ...expanded.env },
  };
  const secrets = [
    ...secretsOf(definition),
    ...secretsOf({ env: secretVariablesOf(given, env) }),
    ...listOf(basicLoginOf(definition.url)),
  ];
  const isDiverted = !!account && originOf(expanded) !== originOf(expandVariables(given, {}).definition);
  return { definition, missing, secrets, isDiverted };
}

export const upstreamSecretsOf = ({ upstreams }: Policy, client: ClientContext): string[] =>
  upstreams.flatMap((upstream) => resolveUpstream(upstream, client).secrets);

/**
 * The secrets that a terminal could obtain. A service's caller cannot get what the system gives an HTTP server, and a
 * redacting stream that delayed a matching prefix would reveal it to them one character at a time.
 */
export const reachableSecretsOf = ({ upstreams }: Policy, client: ClientContext): string[] =>
  upstreams.flatMap((upstream) =>
    client.account && upstream.definition.url !== undefined
      ? secretsOf({ env: secretVariablesOf(upstream.definition, client.env) })
      : resolveUpstream(upstream, client).secrets,
  );

export const cannotStart = (what: string, next: string): GateError => new GateError("bad_config", { what, next });

export function assertComplete({ missing, isDiverted }: ResolvedUpstream): void {
  if (isDiverted) {
    const what = "On a service, no variable of a caller's may choose the host in its url.";
    throw cannotStart(what, "Have the operator write the host out.");
  }
  if (missing.length === 0) return;
  const what = `Its settings name ${missing.join(", ")}, which is not set.`;
  throw cannotStart(what, "Set it where the client starts ptygate.");
}
