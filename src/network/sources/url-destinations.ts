import { isIP } from "node:net";
import { isLoopback } from "../../common/loopback.js";
import type { Destination } from "../../policy/request.js";

const DEFAULT_PORTS: Readonly<Record<string, number>> = { "http:": 80, "https:": 443, "ssh:": 22, "git:": 9418 };

/** A URL's host as the judge spells it. Undefined if it is not a name or an address, as with an unset variable. */
export function hostOf({ hostname }: URL): string | undefined {
  const name = hostname.toLowerCase().replace(/\.$/, "");
  if (isLoopback(name) || name.endsWith(".localhost") || ["0.0.0.0", "[::]"].includes(name)) return "localhost";
  const host = name.replace(/^\[(.*)\]$/, "$1");
  return isIP(host) || /^[\w-]+(\.[\w-]+)*$/.test(host) ? host : undefined;
}

function destinationOf(text: string): Destination | undefined {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  // Maven's own settings block a repository by mirroring it to this address.
  if (!url || url.host === "0.0.0.0") return undefined;
  const host = hostOf(url);
  const port = Number(url.port || DEFAULT_PORTS[url.protocol]);
  return host && port ? { host, port } : undefined;
}

/** Spaces separate a list's items. So do commas, except in a password. */
const itemsOf = (value: string): string[] => value.split(/\s+|,(?![^\s/]{0,500}@)/);

/** Where the URLs in a setting lead. A prefix, as in `sparse+https://` or `name=https://`, is ignored. */
export const destinationsIn = (value: string): Destination[] =>
  itemsOf(value).flatMap((item) => {
    const [, url] = /^(?:[\w.-]+=)?(?:\w+\+)?((?:https?|ssh|git):\/\/.*)/i.exec(item) ?? [];
    return (url && destinationOf(url)) || [];
  });

/** Go lets a proxy go without a scheme, and names a checksum database as `NAME[+KEY] [URL]`. */
export function goUrls(key: string, value: string): string {
  const entries = key === "GOSUMDB" ? [value.split(/\s+/)[1] ?? value.replace(/\+.*/, "")] : value.split(/[,|]/);
  return entries.map((entry) => entry.trim().replace(/^(?!.*:\/)(?=[^/]*[.:])/, "https://")).join(" ");
}
