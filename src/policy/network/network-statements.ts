// Checks and merges `[network]` and `[credential.NAME]`.

import type { Level } from "../levels.js";
import { type Finding, type KeyPath, quoted } from "../load/diagnostics.js";
import type { PolicyFile } from "../load/policy-schema.js";
import { ofKind, type Statement, type StatementOf } from "../load/statement.js";
import { type MergeAuthority, mayLoosen } from "../merge/merge-settings.js";
import { COMMON_VARIABLES } from "../upstream/upstream-secrets.js";
import { accessKindOf, isAccessOnly } from "./access-rules.js";
import type { CredentialDefinition } from "./credential-schema.js";
import { ANY_HOST, HostPatternError, normalizedPattern } from "./host-pattern.js";

const CREDENTIAL_NAME = /^[A-Za-z\d][\w-]{0,63}$/;
/** A rule's `credential` condition uses these words for keys. */
const RESERVED_NAMES = /^(ssh|sign)$/i;
/** A URL or a login may contain a password. */
const MAY_HOLD_SECRET = /[@?]/;

function patternError(text: string, isForCredential: boolean): string | undefined {
  try {
    const pattern = normalizedPattern(text);
    const isEverywhere = pattern === ANY_HOST || pattern.endsWith("/0");
    return isForCredential && isEverywhere
      ? `${quoted(text)} would let any server have the credential. Name its hosts.`
      : undefined;
  } catch (error) {
    if (!(error instanceof HostPatternError)) throw error;
    return `${MAY_HOLD_SECRET.test(text) ? "This" : quoted(text)} is not a host pattern. ${error.message}`;
  }
}

const patternFindings = (path: KeyPath, patterns: readonly string[]): Finding[] =>
  patterns.map((text, index) => [[...path, index], patternError(text, path[0] === "credential")]);

function nameError(name: string): string | undefined {
  if (RESERVED_NAMES.test(name)) return `In rules, ${quoted(name)} means the use of a key. Choose another name.`;
  if (CREDENTIAL_NAME.test(name)) return undefined;
  return `${quoted(name)} cannot name a credential. A name has up to 64 letters, digits, dashes and underscores.`;
}

/** The value is not quoted, since it may be the secret itself. */
function variableError(env: string): string | undefined {
  if (!/^[A-Za-z_]\w*$/.test(env)) return 'env is the name of one variable, such as "ACME_TOKEN", with no $ or value.';
  return COMMON_VARIABLES.test(env)
    ? `Every program needs ${env}. Keep the credential in its own variable.`
    : undefined;
}

export function networkFindings({ network = {}, credential = {} }: PolicyFile): Finding[] {
  return [
    ...Object.entries(network).flatMap(([list, patterns]) => patternFindings(["network", list], patterns)),
    ...Object.entries(credential).flatMap(([name, { env, hosts }]): Finding[] => [
      [["credential", name], nameError(name)],
      [["credential", name, "env"], variableError(env)],
      ...patternFindings(["credential", name, "hosts"], hosts),
    ]),
  ];
}

const withNormalizedHosts = ({ env, hosts }: CredentialDefinition): CredentialDefinition => ({
  env,
  hosts: [...new Set(hosts.map(normalizedPattern))].sort(),
});

/** The human who trusts a project sees what will match, so a lookalike name shows as punycode. */
export function withNormalizedPatterns(statement: Statement): Statement {
  if (statement.kind === "credential") return { ...statement, definition: withNormalizedHosts(statement.definition) };
  const isPattern = statement.kind === "entry" && statement.list.startsWith("network.");
  return isPattern ? { ...statement, glob: normalizedPattern(statement.glob) } : statement;
}

/** The shipped hosts count only at medium: lower levels have no gate, and high allows only what a human lists. */
export const appliesAtLevel = ({ list, layer }: StatementOf<"entry">, level: Level): boolean =>
  list !== "network.allow" || layer !== "preset" || level === "medium";

/** A credential lists its hosts and sends a secret there, so it loosens. A later one replaces one of the same name. */
export function mergeCredentials(statements: readonly Statement[], authority: MergeAuthority): Statement[] {
  const accepted = ofKind(statements, "credential").filter((statement) => mayLoosen(statement, authority));
  return [...new Map(accepted.map((credential) => [credential.name, credential])).values()];
}

/** Each is a custom entry with an exact name, which no `env.keep` overrides. */
export const credentialVariableGuards = (statements: readonly Statement[]): Statement[] =>
  ofKind(statements, "credential").map(({ definition, source, layer }) => ({
    kind: "entry",
    list: "env.drop",
    glob: definition.env,
    source,
    layer,
  }));

/** An `allow` rule can do what `network.allow` and `[credential.NAME]` do, so the lock binds it too. */
export function withinLock(statement: Statement, authority: MergeAuthority): Statement[] {
  if (!authority.locked || statement.kind !== "rule") return [statement];
  const { definition, layer } = statement;
  if (layer === "system" || definition.decision !== "allow" || !accessKindOf(definition)) return [statement];
  // It still allows commands on its host, which are all remote.
  if (!isAccessOnly(definition)) return [{ ...statement, definition: { ...definition, remote: true } }];
  authority.ignore(statement, "locked");
  return [];
}
