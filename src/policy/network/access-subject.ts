// What an approval covers. Grants store these texts, so rewording one voids them.
import type { CredentialUse, Destination } from "../request.js";
import { formatHost, LOCALHOST, normalizedHost } from "./host-pattern.js";

const HTTP_PORT = 80;
const HTTPS_PORT = 443;
/** gh has one token for a host, and also sends it to these subdomains. Other tools have one for each host. */
const GH_SUBDOMAIN = /^(api|uploads)\.(?=.+\.)/;

/** A name's two web ports share a subject, so that a redirect to HTTPS does not ask again. */
export function connectionSubject({ host: given, port }: Destination): string {
  const { host, address } = normalizedHost(given);
  const isSite = address === undefined && host !== LOCALHOST && (port === HTTP_PORT || port === HTTPS_PORT);
  return isSite ? `${host} (ports ${HTTP_PORT} and ${HTTPS_PORT})` : formatHost({ host, port });
}

export function credentialSubject(use: CredentialUse): string {
  if (use.type === "sign") return `signing with ${use.format.toUpperCase()} key ${use.key}`;
  const { port } = use;
  const { host, address } = normalizedHost(use.host);
  if (use.type === "ssh")
    return `SSH login at ${formatHost({ host, port })}${use.hostKey ? ` with host key ${use.hostKey}` : ""}`;
  const site = use.name === "gh" && address === undefined ? host.replace(GH_SUBDOMAIN, "") : host;
  return `token ${use.name} at ${formatHost({ host: site, port: port === HTTPS_PORT ? undefined : port })}`;
}
