// The entries of `[network]` and of a credential's `hosts`. The egress proxy imports this file, so it stays light.
import { domainToASCII } from "node:url";
import { type Destination, destinationText } from "../request.js";
import {
  ADDRESS_BITS,
  type AddressRange,
  formatAddress,
  IPV4_BITS,
  isIpv4,
  isLoopback,
  isUnspecified,
  parseAddress,
  rangeOf,
} from "./ip-address.js";

export const LOCALHOST = "localhost";
export const ANY_HOST = "*";
export const MAX_PORT = 65_535;
const MAX_NAME_LENGTH = 253;
const LABEL = /^(?!-)[a-z\d_-]{1,63}(?<!-)$/;
/** Resolvers read a name that ends in a number as an IPv4 address, each in its own way. */
const ENDS_IN_NUMBER = /(^|\.)(\d+|0x[\da-f]*)\.?$/i;

export interface HostPattern {
  /** In normal form: `*`, a name, `*.domain`, `localhost`, an address or a CIDR range. */
  readonly host: string;
  /** Set for an address or a CIDR range. */
  readonly range?: AddressRange;
  readonly port?: number;
}

/** The message says how to fix the pattern. */
export class HostPatternError extends Error {}

function refuse(fix: string): never {
  throw new HostPatternError(fix);
}

function parseRange(address: bigint, isDotted: boolean, length: string): HostPattern {
  const max = isDotted ? IPV4_BITS : ADDRESS_BITS;
  if (!/^(0|[1-9]\d*)$/.test(length) || Number(length) > max)
    refuse(`Write a prefix length from 0 to ${max} after the slash, and no port.`);
  const range = rangeOf(address, ADDRESS_BITS - max + Number(length));
  const shownBits = isIpv4(range.first) ? range.bits - (ADDRESS_BITS - IPV4_BITS) : range.bits;
  const host = `${formatAddress(range.first)}/${shownBits}`;
  if (range.first !== address) refuse(`It has bits set past its prefix. Write "${host}", or the address alone.`);
  if (range.bits === ADDRESS_BITS || isLoopback(address)) return addressPattern(address);
  return { host, range };
}

function addressPattern(address: bigint): HostPattern {
  if (isUnspecified(address)) refuse('Write "localhost" for this machine, or "*" for every host.');
  return isLoopback(address)
    ? { host: LOCALHOST }
    : { host: formatAddress(address), range: rangeOf(address, ADDRESS_BITS) };
}

function parseName(text: string): HostPattern {
  const wildcard = text.startsWith("*.") ? "*." : "";
  const written = text.slice(wildcard.length);
  if (written.includes("*")) refuse('A wildcard stands only at the start, before a dot, as in "*.example.com".');
  if (/^\.[^.]/.test(written)) refuse('For subdomains, write a wildcard before the dot, as in "*.example.com".');
  // The converter parses a URL's host, so it would also decode `%41` and stop at `?` or `#`.
  const name = /[^\w.\-\P{ASCII}]/u.test(written) ? "" : domainToASCII(written).replace(/\.$/, "");
  if (ENDS_IN_NUMBER.test(name || written))
    refuse('Write an address as four decimal numbers with no leading zeros, and a range like "10.0.0.0/8".');
  if (name.length > MAX_NAME_LENGTH || !name.split(".").every((label) => LABEL.test(label)))
    refuse("Write one host name: labels of up to 63 letters, digits and inner dashes, with dots between them.");
  return { host: wildcard + name };
}

function parsePort(text: string): number {
  if (/^[1-9]\d*$/.test(text) && Number(text) <= MAX_PORT) return Number(text);
  return refuse(`Write one port from 1 to ${MAX_PORT}, or leave it out for every port.`);
}

/** Throws HostPatternError. */
export function parseHostPattern(text: string): HostPattern {
  if (text === ANY_HOST) return { host: ANY_HOST };
  if (/[\s,]/.test(text)) refuse("Write each host as an entry of its own, with no spaces or commas.");
  if (text.includes("://")) refuse("Write the host alone, or HOST:PORT, in place of a URL.");
  if (text.includes("@")) refuse("Write the host alone, with no user.");
  if (text.includes("%")) refuse("Write it with no zone or percent escape.");
  const slash = text.indexOf("/");
  if (slash >= 0) {
    const first = text.slice(0, slash);
    const address = parseAddress(first);
    if (address !== undefined) return parseRange(address, !first.includes(":"), text.slice(slash + 1));
    refuse('Write a host with no path, or a range like "10.0.0.0/8" or "fd00::/8".');
  }
  const bare = parseAddress(text);
  if (bare !== undefined) return addressPattern(bare);
  const [, bracketed, plain, port] = /^(?:\[([^\]]*:[^\]]*)\]|([^:[\]]*))(?::([^:]*))?$/.exec(text) ?? [];
  const address = parseAddress(bracketed ?? plain ?? "");
  if (address === undefined && plain === undefined)
    refuse('Write HOST or HOST:PORT, and IPv6 like "2001:db8::1" or "[2001:db8::1]:443".');
  if (plain === ANY_HOST) refuse('"*" takes no port. For one port on every host, write a [[rule]] with `port`.');
  const pattern = address === undefined ? parseName(plain ?? "") : addressPattern(address);
  return port === undefined ? pattern : { ...pattern, port: parsePort(port) };
}

/** `host`, `host:port` or `[IPv6]:port`. */
export const formatHost = ({ host, port }: Pick<HostPattern, "host" | "port">): string =>
  port === undefined ? host : destinationText({ host, port });

/** Patterns that differ only in spelling give the same text. */
export const normalizedPattern = (text: string): string => formatHost(parseHostPattern(text));

/** The ports that a pattern names. Undefined if it covers every port. */
export function portsOf(pattern: string): readonly number[] | undefined {
  const { port } = parseHostPattern(pattern);
  return port === undefined ? undefined : [port];
}

/** A destination's host as patterns spell it, with its number if it is an address of another machine. */
export function normalizedHost(host: string): Pick<Destination, "host"> & { readonly address?: bigint } {
  const address = parseAddress(host);
  if (address === undefined) return { host: host.toLowerCase().replace(/\.$/, "") };
  return isLoopback(address) || isUnspecified(address)
    ? { host: LOCALHOST }
    : { host: formatAddress(address), address };
}

const ANY_PORT = 0;
type ByPort<Item> = Map<number, Item>;

/** Finds the most specific pattern that covers a destination. The time does not depend on the number of patterns. */
export class HostIndex<Item> {
  readonly #names = new Map<string, ByPort<Item>>();
  /** One table for each prefix length in use, longest first. */
  readonly #ranges: (readonly [bits: number, Map<bigint, ByPort<Item>>])[];

  constructor(entries: Iterable<readonly [pattern: string, item: Item]>) {
    const ranges = new Map<number, Map<bigint, ByPort<Item>>>();
    const inner = <Key, InnerKey, Value>(map: Map<Key, Map<InnerKey, Value>>, key: Key): Map<InnerKey, Value> => {
      const found = map.get(key) ?? new Map<InnerKey, Value>();
      map.set(key, found);
      return found;
    };
    for (const [pattern, item] of entries) {
      const { host, range, port = ANY_PORT } = parseHostPattern(pattern);
      const byPort = range ? inner(inner(ranges, range.bits), range.first) : inner(this.#names, host);
      if (!byPort.has(port)) byPort.set(port, item);
    }
    this.#ranges = [...ranges].sort(([one], [other]) => other - one);
  }

  find({ host: given, port }: Destination): Item | undefined {
    const onPort = (byPort: ByPort<Item> | undefined): Item | undefined => byPort?.get(port) ?? byPort?.get(ANY_PORT);
    const { host, address } = normalizedHost(given);
    let found: Item | undefined;
    if (address === undefined) {
      found = onPort(this.#names.get(host));
      for (let dot = host.indexOf(".", 1); found === undefined && dot > 0; dot = host.indexOf(".", dot + 1))
        found = onPort(this.#names.get(`*${host.slice(dot)}`));
    } else {
      // An IPv6 range, such as ::/0, covers no IPv4 address.
      const minBits = isIpv4(address) ? ADDRESS_BITS - IPV4_BITS : 0;
      for (const [bits, table] of this.#ranges)
        if (bits >= minBits) found ??= onPort(table.get(rangeOf(address, bits).first));
    }
    return found ?? onPort(this.#names.get(ANY_HOST));
  }
}

/** Throws HostPatternError for a wrong pattern. Those of a loaded policy are valid. */
export function hostMatcher(patterns: readonly string[]): (destination: Destination) => boolean {
  const index = new HostIndex(patterns.map((pattern) => [pattern, true] as const));
  return (destination) => index.find(destination) === true;
}
