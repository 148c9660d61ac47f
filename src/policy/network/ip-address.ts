// IP addresses as 128-bit numbers. IPv4 is held in its IPv4-mapped form, so both spellings give the same number.
import { isIP } from "node:net";

export const ADDRESS_BITS = 128;
export const IPV4_BITS = 32;
const IPV4_MAPPED = 0xffffn << 32n;

export interface AddressRange {
  readonly first: bigint;
  /** The prefix length, of all 128 bits. */
  readonly bits: number;
}

const ipv4Value = (text: string): number => text.split(".").reduce((sum, part) => sum * 256 + Number(part), 0);

const hexOf = (groups: string): string =>
  groups
    .split(":")
    .map((group) => (group.includes(".") ? ipv4Value(group).toString(16).padStart(8, "0") : group.padStart(4, "0")))
    .join("");

/** Undefined for anything but a standard IPv4 or IPv6 address. A zone, as in `fe80::1%eth0`, is ignored. */
export function parseAddress(text: string): bigint | undefined {
  const family = isIP(text);
  if (family === 0) return undefined;
  if (family === 4) return IPV4_MAPPED | BigInt(ipv4Value(text));
  const [head = "", tail = ""] = text
    .replace(/%.*/s, "")
    .split("::")
    .map((groups) => groups && hexOf(groups));
  return BigInt(`0x${head.padEnd(32 - tail.length, "0")}${tail}`);
}

export const isIpv4 = (address: bigint): boolean => address >> 32n === 0xffffn;

export function formatAddress(address: bigint): string {
  if (isIpv4(address)) return [24n, 16n, 8n, 0n].map((shift) => (address >> shift) & 0xffn).join(".");
  const groups = address.toString(16).padStart(32, "0").match(/.{4}/g) ?? [];
  return new URL(`http://[${groups.join(":")}]`).hostname.slice(1, -1);
}

export function rangeOf(address: bigint, bits: number): AddressRange {
  const hostBits = BigInt(ADDRESS_BITS - bits);
  return { first: (address >> hostBits) << hostBits, bits };
}

function within(...cidrs: string[]): (address: bigint) => boolean {
  const ranges = cidrs.map((cidr) => {
    const [text = "", length] = cidr.split("/");
    const hostBits = length ? (text.includes(":") ? ADDRESS_BITS : IPV4_BITS) - Number(length) : 0;
    return { first: parseAddress(text) ?? 0n, size: 1n << BigInt(hostBits) };
  });
  return (address) => ranges.some(({ first, size }) => address >= first && address - first < size);
}

export const isLoopback = within("127.0.0.0/8", "::1");
/** A connection to one of these reaches this machine. */
export const isUnspecified = within("0.0.0.0", "::");
export const isLinkLocal = within("169.254.0.0/16", "fe80::/10");

/** Where clouds hand out a machine's or container's credentials. The last two are Alibaba's and Azure's own. */
export const isCloudMetadata = within(
  "169.254.169.254",
  "169.254.170.2",
  "169.254.170.23",
  "fd00:ec2::254",
  "fd00:ec2::23",
  "fd20:ce::254",
  "100.100.100.200",
  "168.63.129.16",
);
