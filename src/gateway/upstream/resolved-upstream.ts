// What an upstream's settings come to for one client: its credentials and its variables.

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
  /** With the client's variables put in, and those that it `needs` among its own. */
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
  const { definition: own, missing } = expandVariables(given, { ...env, workspace });
  const definition = { ...own, env: { ...pickVariables(env, variableMatcher(listOf(own.needs?.env))), ...own.env } };
  const secrets = [
    ...secretsOf(definition),
    ...secretsOf({ env: secretVariablesOf(given, env) }),
    ...listOf(basicLoginOf(definition.url)),
  ];
  const isDiverted = !!account && originOf(own) !== originOf(expandVariables(given, {}).definition);
  return { definition, missing, secrets, isDiverted };
}

export const upstreamSecretsOf = ({ upstreams }: Policy, site: ClientContext): string[] =>
  upstreams.flatMap((upstream) => resolveUpstream(upstream, site).secrets);

/**
 * Those that a terminal could come by. A service's caller cannot have what the system gives a server on HTTP, and a
 * stream that held back its beginning would spell it out to them, a letter at a time.
 */
export const reachableSecretsOf = ({ upstreams }: Policy, site: ClientContext): string[] =>
  upstreams.flatMap((upstream) =>
    site.account && upstream.definition.url !== undefined
      ? secretsOf({ env: secretVariablesOf(upstream.definition, site.env) })
      : resolveUpstream(upstream, site).secrets,
  );

export const cannotStart = (why: string, next: string): GateError => new GateError("bad_config", { what: why, next });

export function assertComplete({ missing, isDiverted }: ResolvedUpstream): void {
  if (isDiverted) {
    throw cannotStart(
      "On a service, no variable of a caller's may choose the host in its url.",
      "Have the operator write the host out.",
    );
  }
  if (missing.length === 0) return;
  throw cannotStart(
    `Its settings name ${missing.join(", ")}, which is not set.`,
    "Set it where the client starts ptygate.",
  );
}
