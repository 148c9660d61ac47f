import { rankOf } from "../levels.js";
import { memoize } from "../memoize.js";
import type { HostEntry, NetworkLists, Policy, PolicyCredential } from "../policy.js";
import type { Destination } from "../request.js";
import type { RuleSet, SourcedRule } from "../rules/rule-set.js";
import { hostConditionOf } from "./host-condition.js";
import { ANY_HOST, HostIndex, hostMatcher, LOCALHOST, parseHostPattern } from "./host-pattern.js";

const restrictingRules = (rules: RuleSet): SourcedRule[] =>
  rules.onAccess.connect.filter(({ definition }) => definition.decision !== "allow");

export function networkListsOf(allow: readonly HostEntry[], deny: readonly HostEntry[], rules: RuleSet): NetworkLists {
  const isRestricted = deny.length > 0 || restrictingRules(rules).length > 0;
  return { allow, deny, allowsAll: !isRestricted && allow.some(({ pattern }) => pattern === ANY_HOST) };
}

export interface NetworkTerms extends Pick<Policy, "level"> {
  /** Absent from a terminal's record that was stored before the network gate existed. */
  readonly network?: Pick<NetworkLists, "allowsAll">;
}

/** Whether programs connect with no gate: the level has none, or nothing in the policy could stop a connection. */
export const isNetworkOpen = ({ level, network }: NetworkTerms): boolean =>
  rankOf(level) < rankOf("medium") || (network?.allowsAll ?? level !== "high");

/** Whether a name that is allowed could still be stopped for the address that it resolves to, even if that is not local. */
export const judgesAddresses = memoize(
  ({ network, rules }: Policy): boolean =>
    network.deny
      .map(({ pattern }) => parseHostPattern(pattern))
      .some(({ host, range }) => range || host === LOCALHOST) ||
    restrictingRules(rules).some(({ definition }) => hostConditionOf(definition).isAboutAddresses),
);

const hostMatcherOf = memoize(({ hosts }: PolicyCredential) => hostMatcher(hosts));

/** The `[credential.NAME]` of that name, if it may be sent to the destination. */
export const listedCredential = (
  { credentials }: Policy,
  name: string,
  to: Destination,
): PolicyCredential | undefined =>
  credentials.find((credential) => credential.name === name && hostMatcherOf(credential)(to));

const indexOf = (entries: readonly HostEntry[]): HostIndex<HostEntry> =>
  new HostIndex(entries.map((entry) => [entry.pattern, entry] as const));

/** Built at a policy's first connection. The hosts of credentials count as custom `allow` entries. */
export const hostIndexesOf = memoize(({ network: { allow, deny }, credentials }: Policy) => ({
  denied: indexOf(deny),
  shipped: indexOf(allow.filter(({ preset }) => preset)),
  custom: indexOf([
    ...allow.filter(({ preset }) => !preset),
    ...credentials.flatMap(({ hosts, source }) => hosts.map((pattern) => ({ pattern, source, preset: false }))),
  ]),
}));
