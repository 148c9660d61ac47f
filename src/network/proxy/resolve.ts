// Resolves an allowed name once, on the host. What is dialled is an address that was checked, so no later answer counts.
import { ADDRCONFIG } from "node:dns";
import { lookup } from "node:dns/promises";
import { BlockList, isIPv4 } from "node:net";
import { networkInterfaces } from "node:os";

export interface ResolvedAddress {
  readonly address: string;
  /** It is this machine, or something that only this machine should reach. */
  readonly isLocal: boolean;
}

/** Long enough for a burst of connections, and shorter than any record's life. */
const CACHE_MS = 1000;

const LOCAL_IPV4 = ["0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3"];
/** The clouds whose metadata services are not link-local: Alibaba, Azure and Oracle. */
const METADATA_IPV4 = ["100.100.100.200/32", "168.63.129.16/32", "192.0.0.192/32"];
const LOCAL_IPV6 = ["::/96", "fe80::/10", "ff00::/8", "fd00:ec2::/32", "fd20:ce::254/128"];

const familyOf = (address: string): "ipv4" | "ipv6" => (isIPv4(address) ? "ipv4" : "ipv6");

const local = new BlockList();
for (const range of [...LOCAL_IPV4, ...METADATA_IPV4, ...LOCAL_IPV6]) {
  const [address = "", bits] = range.split("/");
  local.addSubnet(address, Number(bits), familyOf(address));
  // NAT64 leads to the same place.
  if (isIPv4(address)) local.addSubnet(`64:ff9b::${address}`, 96 + Number(bits), "ipv6");
}

/** An extra address on the loopback interface is left out: it is there only to give a name to a service. */
function ownAddresses(): BlockList {
  const own = new BlockList();
  for (const entry of Object.values(networkInterfaces()).flat())
    if (entry && !entry.internal) own.addAddress(entry.address, familyOf(entry.address));
  return own;
}

/** A BlockList matches an IPv4-mapped address as its IPv4 form. */
export function classify(addresses: readonly string[]): ResolvedAddress[] {
  const lists = [local, ownAddresses()];
  return addresses.map((given) => {
    const address = given.replace(/^::ffff:(?=[\d.]+$)|%.*$/gi, "");
    return { address, isLocal: lists.some((list) => list.check(address, familyOf(address))) };
  });
}

const recent = new Map<string, Promise<ResolvedAddress[]>>();

export function resolveName(name: string): Promise<ResolvedAddress[]> {
  const known = recent.get(name);
  if (known) return known;
  const found = lookup(name, { all: true, hints: ADDRCONFIG }).then((all) =>
    classify(all.map(({ address }) => address)),
  );
  const forget = (): boolean => recent.delete(name);
  found.then(() => setTimeout(forget, CACHE_MS), forget);
  recent.set(name, found);
  return found;
}
