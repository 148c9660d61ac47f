// What an upstream's settings come to for one client: its credentials and its variables.

import type { Account } from "../common/acting.js";
import { GateError } from "../common/errors.js";
import type { Environment } from "../common/locations.js";
import { matcherOf } from "../policy/environment.js";
import type { Policy } from "../policy/policy.js";
import { listOf } from "../policy/rule-schema.js";
import type { Upstream, UpstreamDefinition } from "../policy/upstream-schema.js";
import { basicLoginOf, expanded, secretsOf, secretVariablesOf } from "../policy/upstream-secrets.js";

interface Site {
  readonly env: Environment;
  readonly workspace: string;
  readonly account?: Account;
}

export interface Resolved {
  /** With the client's variables put in, and those that it `needs` among its own. */
  readonly definition: UpstreamDefinition;
  readonly missing: readonly string[];
  readonly secrets: readonly string[];
  /** A service's caller has chosen the host that would get the system's credentials. */
  readonly isDiverted: boolean;
}

export const chosen = (env: Environment, test: (name: string) => boolean): Record<string, string> =>
  Object.fromEntries(Object.entries(env).flatMap(([name, value]) => (value && test(name) ? [[name, value]] : [])));

const originOf = ({ url = "" }: UpstreamDefinition): string | undefined =>
  URL.canParse(url) ? new URL(url).origin : undefined;

export function resolved({ definition: given }: Upstream, { env, workspace, account }: Site): Resolved {
  const { definition: own, missing } = expanded(given, { ...env, workspace });
  const definition = { ...own, env: { ...chosen(env, matcherOf(listOf(own.needs?.env))), ...own.env } };
  const secrets = [
    ...secretsOf(definition),
    ...secretsOf({ env: secretVariablesOf(given, env) }),
    ...listOf(basicLoginOf(definition.url)),
  ];
  const isDiverted = !!account && originOf(own) !== originOf(expanded(given, {}).definition);
  return { definition, missing, secrets, isDiverted };
}

export const upstreamSecretsOf = ({ upstreams }: Policy, site: Site): string[] =>
  upstreams.flatMap((upstream) => resolved(upstream, site).secrets);

/**
 * Those that a terminal could come by. A service's caller cannot have what the system gives a server on HTTP, and a
 * stream that held back its beginning would spell it out to them, a letter at a time.
 */
export const reachableSecretsOf = ({ upstreams }: Policy, site: Site): string[] =>
  upstreams.flatMap((upstream) =>
    site.account && upstream.definition.url !== undefined
      ? secretsOf({ env: secretVariablesOf(upstream.definition, site.env) })
      : resolved(upstream, site).secrets,
  );

export const cannotStart = (why: string, next: string): GateError => new GateError("bad_config", { what: why, next });

export function assertComplete({ missing, isDiverted }: Resolved): void {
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
