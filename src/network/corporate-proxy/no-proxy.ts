import { BlockList, isIP } from "node:net";
import { tryOrUndefined } from "../../common/errors.js";
import type { Destination } from "../../policy/request.js";

type Matcher = (destination: Destination) => boolean;

const familyOf = (address: string): "ipv4" | "ipv6" => (isIP(address) === 4 ? "ipv4" : "ipv6");

function rangeMatcher(address: string, bits: string | undefined): (host: string) => boolean {
  const range = new BlockList();
  if (bits === undefined) range.addAddress(address, familyOf(address));
  else tryOrUndefined(() => range.addSubnet(address, Number(bits || Number.NaN), familyOf(address)));
  return (host) => isIP(host) !== 0 && range.check(host, familyOf(host));
}

function entryMatcher(entry: string): Matcher {
  if (entry === "*") return () => true;
  const [, bracketed, plain, port] = /^(?:\[(.*)\]|([^:]*))(?::(\d+))?$/.exec(entry) ?? [];
  const [written = "", bits] = (bracketed ?? plain ?? entry).split("/");
  const domain = written.replace(/^\*?\.|\.$/g, "");
  const covers = isIP(written)
    ? rangeMatcher(written, bits)
    : (host: string): boolean => !isIP(host) && (host === domain || host.endsWith(`.${domain}`));
  return (destination) => (!port || Number(port) === destination.port) && covers(destination.host);
}

/** NO_PROXY has no standard. This takes what curl or Go does: `*`, a domain, an address or a range, and a port. */
export function noProxyMatcher(list: string): Matcher {
  const entries = list.toLowerCase().split(/[\s,]+/);
  const matchers = entries.filter(Boolean).map(entryMatcher);
  return (destination) => matchers.some((matches) => matches(destination));
}
