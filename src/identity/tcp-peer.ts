// TCP has no SO_PEERCRED. For a local connection, /proc/net/tcp and /proc/PID/fd show which processes own the peer.
import { readdir, readFile, readlink } from "node:fs/promises";
import { BlockList, isIPv6, type Socket } from "node:net";
import { endianness, networkInterfaces } from "node:os";

interface LocalPeer {
  /** Absent when the peer's socket is already closed. */
  readonly uid?: number;
  /** The processes that have the socket open, among those whose descriptors can be read. */
  readonly pids: readonly number[];
}

const familyOf = (address: string): "ipv4" | "ipv6" => (isIPv6(address) ? "ipv6" : "ipv4");

/** An IPv4 address matches its IPv4-mapped IPv6 form. */
function includesAddress(address: string, others: readonly string[]): boolean {
  const list = new BlockList();
  for (const other of others) list.addAddress(other, familyOf(other));
  return list.check(address, familyOf(address));
}

const isLocalAddress = (address: string): boolean =>
  /^(::ffff:)?127\./.test(address) ||
  includesAddress(
    address,
    Object.values(networkInterfaces()).flatMap((entries = []) => entries.map((entry) => entry.address)),
  );

/** The tables give `ADDRESS:PORT` in hex, the address as 32-bit words in the machine's byte order. */
function matchesEndpoint(field: string, address: string, port: number | undefined): boolean {
  const [hex = "", hexPort = ""] = field.split(":");
  if (Number.parseInt(hexPort, 16) !== port) return false;
  const bytes = Buffer.from(hex, "hex");
  if (endianness() === "LE") bytes.swap32();
  return includesAddress(address, [
    bytes.length === 4 ? bytes.join(".") : bytes.toString("hex").replace(/.{4}(?!$)/g, "$&:"),
  ]);
}

async function hasSocketOpen(pid: string, inode: string): Promise<boolean> {
  const descriptors = await readdir(`/proc/${pid}/fd`).catch(() => []);
  const targets = await Promise.all(descriptors.map((name) => readlink(`/proc/${pid}/fd/${name}`).catch(() => "")));
  return targets.includes(`socket:[${inode}]`);
}

/** Undefined for a connection from another machine. It scans every process, so do not call it on every request. */
export async function localPeerOf(socket: Socket): Promise<LocalPeer | undefined> {
  const { remoteAddress, remotePort, localAddress, localPort } = socket;
  if (!remoteAddress || !localAddress) return { pids: [] };
  if (!isLocalAddress(remoteAddress)) return undefined;
  // A kernel without IPv6 has no second table.
  const tables = await Promise.all(
    ["tcp", "tcp6"].map((name) => readFile(`/proc/net/${name}`, "utf8").catch(() => "")),
  );
  const rows = tables.flatMap((table) => table.split("\n")).map((row) => row.trim().split(/ +/));
  const [, , , , , , , uid, , inode = "0"] =
    rows.find(
      ([, local = "", remote = ""]) =>
        matchesEndpoint(local, remoteAddress, remotePort) && matchesEndpoint(remote, localAddress, localPort),
    ) ?? [];
  if (inode === "0") return { pids: [] };
  const pids: number[] = [];
  for (const name of await readdir("/proc"))
    if (/^\d+$/.test(name) && (await hasSocketOpen(name, inode))) pids.push(Number(name));
  return { uid: Number(uid), pids };
}
