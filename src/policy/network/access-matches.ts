// The matches of a connection or a credential's use: the `[network]` lists, the rules, and the level's default.

import type { Facts, PackageSource } from "../facts.js";
import { byStrictness } from "../match/merge-matches.js";
import type { AccessRequest, ConnectRequest, CredentialRequest, Destination } from "../request.js";
import { builtInVerdict } from "../tables/tables.js";
import type { Decision, Match } from "../verdict.js";
import { type AccessMatch, AccessRuleMatcher } from "./access-rule-matcher.js";
import { connectionSubject, credentialSubject } from "./access-subject.js";
import { LOCALHOST, normalizedHost } from "./host-pattern.js";
import { isCloudMetadata, isLinkLocal } from "./ip-address.js";
import { hostIndexesOf, listedCredential } from "./network-policy.js";

type Host = ReturnType<typeof normalizedHost>;

function builtIn(id: string, decision: Decision, entry?: { readonly source: string }): AccessMatch {
  const { reason, hint, source } = builtInVerdict(id);
  return { id, decision, reason, ...(hint && { hint }), source: entry?.source ?? source };
}

const isAllowing = ({ decision }: AccessMatch): boolean => decision === "allow";

/** What nothing allows asks at medium, and is denied at high. The lower levels let it through. */
function byDefault(id: string, { policy: { level } }: Facts): AccessMatch[] {
  if (level === "high") return [builtIn(id, "deny")];
  return level === "medium" ? [builtIn(id, "ask")] : [];
}

function denials(destinations: readonly Destination[], { policy }: Facts): AccessMatch[] {
  const { denied } = hostIndexesOf(policy);
  const entry = destinations.map((destination) => denied.find(destination)).find(Boolean);
  return entry ? [builtIn("network.deny", "deny", entry)] : [];
}

/** A source on port 80 usually redirects to HTTPS. */
const coversSource = (source: PackageSource, { host, port }: Destination): boolean =>
  (source.port === port || (source.port === 80 && port === 443)) && normalizedHost(source.host).host === host;

/** The user's settings name such a host, so under the system's lock it counts no more than their `network.allow`. */
const isAgentService = (destination: Destination, { policy, agent }: Facts): boolean =>
  !policy.isLocked && agent?.hostRole?.(destination) === "service";

function listing(destination: Destination, facts: Facts): AccessMatch | undefined {
  const { policy, packageSources } = facts;
  const { custom, shipped } = hostIndexesOf(policy);
  const entry = custom.find(destination) ?? shipped.find(destination);
  if (entry) return builtIn("network.allow", "allow", entry);
  if (isAgentService(destination, facts)) return builtIn("judge.agent-service", "allow");
  const source = policy.level !== "high" && packageSources?.find((one) => coversSource(one, destination));
  return source ? builtIn("judge.package-source", "allow", source) : undefined;
}

/** Whether the match is that of a shipped entry or a package source, as opposed to a human's own entry. */
export const isAllowedByDefault = ({ id, source }: Match): boolean =>
  id === "judge.package-source" || (id === "network.allow" && source.startsWith("policies/"));

function unlistedId({ host, address }: Host): string {
  if (address === undefined) return host === LOCALHOST ? "judge.local-service" : "judge.unlisted-name";
  if (isCloudMetadata(address)) return "judge.cloud-metadata";
  return isLinkLocal(address) ? "judge.link-local-address" : "judge.bare-address";
}

/** The destinations that a name turned out to mean. An address of this machine also means `localhost`. */
function resolutionOf({ address: text, isAddressLocal, port }: ConnectRequest): {
  all: Destination[];
  isLocal: boolean;
} {
  if (text === undefined) return { all: [], isLocal: isAddressLocal === true };
  const { host, address } = normalizedHost(text);
  const isSpecial = address !== undefined && (isLinkLocal(address) || isCloudMetadata(address));
  const hosts = isAddressLocal && address !== undefined && !isSpecial ? [host, LOCALHOST] : [host];
  const isLocal = isAddressLocal === true || isSpecial || host === LOCALHOST;
  return { all: hosts.map((one) => ({ host: one, port })), isLocal };
}

/** A listed name may be someone else's to point anywhere, so only a human's entry for the local address itself counts. */
function localAddressMatches(resolved: readonly Destination[], rules: AccessRuleMatcher, facts: Facts): AccessMatch[] {
  const { custom } = hostIndexesOf(facts.policy);
  const isListed = (destination: Destination): boolean =>
    custom.find(destination) !== undefined ||
    rules.matches({ destination }, ({ definition }) => definition.host !== undefined).some(isAllowing);
  if (resolved.some(isListed)) return [];
  return byDefault("judge.local-name", facts).map((match) => ({ ...match, decision: "deny" }));
}

function connectionMatches(request: ConnectRequest, facts: Facts): AccessMatch[] {
  const given = normalizedHost(request.host);
  const destination = { host: given.host, port: request.port };
  const { all: resolved, isLocal } = resolutionOf(request);
  const rules = new AccessRuleMatcher(request, facts);
  const byName = rules.matches({ destination });
  const listed = request.isOwnServer ? builtIn("judge.own-server", "allow") : listing(destination, facts);
  const isTelemetry = facts.agent?.hostRole?.(destination) === "telemetry";
  const fallback = isTelemetry ? [builtIn("judge.agent-telemetry", "deny")] : byDefault(unlistedId(given), facts);
  const unlisted = byName.some(isAllowing) ? [] : fallback;
  const named = [...denials([destination, ...resolved], facts), ...byName, ...(listed ? [listed] : unlisted)];
  if (resolved.length === 0 && !isLocal) return named;

  const isNew = (match: AccessMatch): boolean => !isAllowing(match) && byName.every(({ id }) => id !== match.id);
  const byAddress = rules.matches({ destination, resolved }).filter(isNew);
  if (given.address !== undefined || given.host === LOCALHOST) return [...named, ...byAddress];
  // A name is resolved only once it has been allowed, so its own questions are already answered.
  const open = named.filter(({ decision }) => decision !== "ask");
  // A company's gateway often has a private address.
  const isChosen = request.isOwnServer || isAgentService(destination, facts);
  const local = isLocal && !isChosen ? localAddressMatches(resolved, rules, facts) : [];
  return [...open, ...byAddress, ...local];
}

const CREDENTIAL_IDS = { ssh: "judge.ssh-login", sign: "judge.signing", token: "judge.token" };

function credentialMatches(request: CredentialRequest, facts: Facts): AccessMatch[] {
  const { use } = request;
  const { policy } = facts;
  const destination = use.type === "sign" ? undefined : { host: normalizedHost(use.host).host, port: use.port };
  const isUnverified = use.type === "ssh" && use.hostKey !== undefined;
  const credential = use.type === "token" ? use.name : use.type;
  const found = [
    ...denials(destination ? [destination] : [], facts),
    ...new AccessRuleMatcher(request, facts).matches({ destination, isUnverified, credential }),
  ];
  const basis = use.type === "token" ? use.basis : undefined;
  // A broker may outlive the edit that removed its credential, or one of its hosts.
  const listed = basis === "policy" && destination && listedCredential(policy, credential, destination);
  if (listed) return [...found, builtIn("judge.listed-credential", "allow", listed)];
  if (basis === "download" && policy.level !== "high") return [...found, builtIn("judge.download-token", "allow")];
  if (basis === "agent" && destination && facts.agent?.hostRole?.(destination) === "service")
    return [...found, builtIn("judge.agent-service", "allow")];
  if (found.some(isAllowing)) return found;
  return [...found, ...byDefault(isUnverified ? "judge.unknown-host-key" : CREDENTIAL_IDS[use.type], facts)];
}

/** Strictest first. */
export function accessMatches(request: AccessRequest, facts: Facts): Match[] {
  const isConnection = request.kind === "connect";
  const found = isConnection ? connectionMatches(request, facts) : credentialMatches(request, facts);
  if (found.every(isAllowing)) return found.sort(byStrictness);
  const subject = isConnection ? connectionSubject(request) : credentialSubject(request.use);
  return found.map((match) => (isAllowing(match) ? match : { ...match, subject })).sort(byStrictness);
}
