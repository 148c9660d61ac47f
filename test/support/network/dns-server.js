import { isIPv4, isIPv6 } from "node:net";

const TYPES = { 1: "A", 28: "AAAA" };
const FAMILIES = { A: isIPv4, AAAA: isIPv6 };
const HEADER_BYTES = 12;
const NO_SUCH_NAME = 3;

function bytesOf(address) {
  if (isIPv4(address)) return Buffer.from(address.split(".").map(Number));
  const hexOnly = new URL(`http://[${address}]`).hostname.slice(1, -1);
  const [head, tail = []] = hexOnly.split("::").map((part) => part.split(":").filter(Boolean));
  const groups = [...head, ...Array(8 - head.length - tail.length).fill("0"), ...tail];
  return Buffer.from(groups.map((group) => group.padStart(4, "0")).join(""), "hex");
}

function questionOf(query) {
  const labels = [];
  let at = HEADER_BYTES;
  for (; query[at] > 0; at += query[at] + 1) labels.push(query.toString("latin1", at + 1, at + 1 + query[at]));
  const end = at + 5;
  return end <= query.length && { name: labels.join(".").toLowerCase(), code: query.readUInt16BE(at + 1), end };
}

/** Answers on a UDP socket. `addressesOf(name, type)` gives a name's addresses, or nothing if there is no such name. */
export function serveDns(socket, addressesOf) {
  socket.on("message", (query, peer) => {
    const { name, code, end } = questionOf(query);
    if (!end) return;
    const type = TYPES[code] ?? `TYPE${code}`;
    const addresses = addressesOf(name, type);
    const records = (addresses ?? [])
      .filter((address) => FAMILIES[type]?.(address))
      .map(bytesOf)
      // The question's name, the type, class IN, and a TTL of 0.
      .map((data) => Buffer.from([0xc0, HEADER_BYTES, 0, code, 0, 1, 0, 0, 0, 0, 0, data.length, ...data]));
    const flags = [0x85, 0x80 | (addresses ? 0 : NO_SUCH_NAME)];
    const header = Buffer.from([query[0], query[1], ...flags, 0, 1, 0, records.length, 0, 0, 0, 0]);
    socket.send(Buffer.concat([header, query.subarray(HEADER_BYTES, end), ...records]), peer.port, peer.address);
  });
}
