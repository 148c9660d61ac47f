// Rebuilds what the judge was given for a recorded connection or use of a credential.
import type { AuditRecord } from "../../audit/record-schema.js";
import type { Facts, PackageSource } from "../../policy/facts.js";
import { listedCredential } from "../../policy/network/network-policy.js";
import type { AccessRequest, CredentialUse } from "../../policy/request.js";

export type AccessRecord = Extract<AuditRecord, { type: "connection" | "credential" }>;

const ruleOf = ({ rules }: AccessRecord, id: string): { source: string } | undefined =>
  rules.find((rule) => rule.id === id);

function useOf(record: Extract<AccessRecord, { type: "credential" }>, { policy }: Facts): CredentialUse {
  const { use, credential = "", host = "", port = 0, host_key: hostKey } = record;
  if (use === "sign") return { type: use, format: credential.startsWith("SHA256:") ? "ssh" : "gpg", key: credential };
  if (use === "ssh") return { type: use, host, port, hostKey };
  const found = ruleOf(record, "judge.agent-service") ? "agent" : ruleOf(record, "judge.download-token") && "download";
  const basis = listedCredential(policy, credential, { host, port }) ? "policy" : found;
  return { type: use, name: credential, host, port, basis };
}

/** What the policy does not say, such as whether a host was a package source, is taken from the rules that matched then. */
export function recordedAccess(record: AccessRecord, tool: string, given: Facts): [AccessRequest, Facts] {
  const role = (["service", "telemetry"] as const).find((one) => ruleOf(record, `judge.agent-${one}`));
  const facts = role ? { ...given, agent: { readable: [], writable: [], hostRole: () => role } } : given;
  const asker = { tool, file: record.file, argv: record.argv };
  if (record.type === "credential") return [{ kind: "credential", ...asker, use: useOf(record, facts) }, facts];
  const { host, port, address } = record;
  const request = {
    kind: "connect",
    ...asker,
    host,
    port,
    address,
    isAddressLocal: ruleOf(record, "judge.local-name") && true,
    isOwnServer: ruleOf(record, "judge.own-server") && true,
  } as const;
  const listing = ruleOf(record, "judge.package-source");
  const packageSources: PackageSource[] = listing ? [{ host, port, source: listing.source }] : [];
  return [request, { ...facts, packageSources }];
}
