// Reads the server name from the start of a connection. An address may serve many sites, and TLS picks one by that name.

export type Opening =
  { readonly kind: "incomplete" | "other" | "malformed" } | { readonly kind: "tls"; readonly serverName?: string };

const [CHANGE_CIPHER_SPEC, HANDSHAKE, HEARTBEAT] = [20, 22, 24];
const CLIENT_HELLO = 1;
const SERVER_NAME = 0;
const RECORD_HEADER_BYTES = 5;
const HELLO_HEADER_BYTES = 4;
const VERSION_AND_RANDOM_BYTES = 34;
/** A hello with post-quantum key shares has 2 KB. */
const MAX_HELLO_BYTES = 32_768;

const [INCOMPLETE, OTHER, MALFORMED] = [{ kind: "incomplete" }, { kind: "other" }, { kind: "malformed" }] as const;

/** Every method throws a RangeError at the end of the bytes. */
class Reader {
  #at = 0;

  constructor(private readonly bytes: Buffer) {}

  get isDone(): boolean {
    return this.#at === this.bytes.length;
  }

  take(length: number): Buffer {
    if (this.#at + length > this.bytes.length) throw new RangeError("truncated");
    this.#at += length;
    return this.bytes.subarray(this.#at - length, this.#at);
  }

  number(length: number): number {
    return this.take(length).readUIntBE(0, length);
  }

  /** The bytes after a length of that size. */
  vector(lengthBytes: number): Buffer {
    return this.take(this.number(lengthBytes));
  }
}

/** Servers disagree on which of several names counts, so a hello may have only one. */
function openingOfHello(body: Buffer): Opening {
  const hello = new Reader(body);
  hello.take(VERSION_AND_RANDOM_BYTES);
  // The session id, the cipher suites and the compression methods.
  for (const lengthBytes of [1, 2, 1]) hello.vector(lengthBytes);
  const extensions = new Reader(hello.isDone ? Buffer.alloc(0) : hello.vector(2));
  const names: string[] = [];
  while (!extensions.isDone) {
    const [type, data] = [extensions.number(2), new Reader(extensions.vector(2))];
    if (type !== SERVER_NAME) continue;
    const list = new Reader(data.vector(2));
    if (list.number(1) !== 0) return MALFORMED;
    names.push(list.vector(2).toString("latin1"));
    if (!list.isDone || !data.isDone) return MALFORMED;
  }
  const [name] = names;
  if (!hello.isDone || names.length > 1 || !/^[\w.:[\]-]{1,260}$/.test(name ?? "none")) return MALFORMED;
  return { kind: "tls", serverName: name?.toLowerCase().replace(/\.$/, "") };
}

/** Another protocol may begin with the same byte. On a port for TLS it does not, and servers skip stray records. */
function looksLikeTls(bytes: Buffer, isTlsPort: boolean): boolean {
  const [type = 0, major = 3, , , , first = CLIENT_HELLO] = bytes;
  return isTlsPort
    ? type >= CHANGE_CIPHER_SPEC && type <= HEARTBEAT
    : type === HANDSHAKE && major === 3 && first === CLIENT_HELLO;
}

/** `bytes` are all that the client has sent so far. A hello may be split over any number of records. */
export function openingOf(bytes: Buffer, isTlsPort: boolean): Opening {
  if (bytes.length === 0) return INCOMPLETE;
  if (!looksLikeTls(bytes, isTlsPort)) return OTHER;
  const fragments: Buffer[] = [];
  for (let at = 0; at + RECORD_HEADER_BYTES <= bytes.length && bytes[at] === HANDSHAKE; ) {
    const start = at + RECORD_HEADER_BYTES;
    at = start + bytes.readUInt16BE(at + 3);
    fragments.push(bytes.subarray(start, at));
  }
  const message = Buffer.concat(fragments);
  const length = message.length < HELLO_HEADER_BYTES ? 0 : message.readUIntBE(1, 3);
  const end = HELLO_HEADER_BYTES + length;
  if ((message[0] ?? CLIENT_HELLO) !== CLIENT_HELLO || end > MAX_HELLO_BYTES) return MALFORMED;
  if (message.length < end) {
    const next = bytes[message.length + fragments.length * RECORD_HEADER_BYTES] ?? HANDSHAKE;
    return next === HANDSHAKE && bytes.length < 2 * MAX_HELLO_BYTES ? INCOMPLETE : MALFORMED;
  }
  try {
    return openingOfHello(message.subarray(HELLO_HEADER_BYTES, end));
  } catch {
    return MALFORMED;
  }
}
