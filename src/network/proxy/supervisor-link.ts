// The proxy's end of the link to one supervisor. native/network/network.h defines the messages.
import { once } from "node:events";
import { closeSync, constants, openSync, rmSync } from "node:fs";
import { createServer, isIPv4, type Socket } from "node:net";
import { PROXY_SOCKET } from "../protocol.js";
import { descriptorOf, descriptors } from "./descriptors.js";

export const KIND = {
  RESOLVER: 1,
  ACCEPTED: 2,
  INBOUND: 3,
  CONNECT: 4,
  LISTEN: 5,
  GONE: 6,
  SWEPT: 7,
  ANSWER: 8,
  SLOW: 9,
  OPEN_INBOUND: 10,
  SWEEP: 11,
} as const;
export const FLAG = { IS_BLOCKING: 1, HAS_LISTENER: 2, IS_V6_ONLY: 4, IS_CHOSEN_PORT: 8 } as const;

export interface Endpoint {
  readonly address: string;
  readonly port: number;
}

export interface LinkMessage extends Endpoint {
  readonly kind: number;
  readonly flags: number;
  readonly id: number;
  /** A pid or an errno. */
  readonly value: number;
  /** The descriptor that came with it, or -1. */
  readonly descriptor: number;
}

const MESSAGE_BYTES = 28;
const ADDRESS_AT = 12;
const MAPPED_PREFIX = Buffer.from("00000000000000000000ffff", "hex");

function addressOf(bytes: Buffer): string {
  if (MAPPED_PREFIX.equals(bytes.subarray(0, MAPPED_PREFIX.length))) return bytes.subarray(-4).join(".");
  // A URL has the canonical form.
  return new URL(`http://[${bytes.toString("hex").replace(/.{4}(?!$)/g, "$&:")}]`).hostname.slice(1, -1);
}

export class SupervisorLink {
  readonly #server = createServer({ pauseOnConnect: true });
  /** It stays paused, since Node would drop the descriptors that it reads. */
  #descriptors: Socket | undefined;
  #messages: Socket | undefined;
  #partial: Buffer = Buffer.alloc(0);

  constructor(
    private readonly onMessage: (message: LinkMessage) => void,
    private readonly onClose: () => void,
  ) {}

  /** The supervisor connects twice: first for descriptors, then for messages. */
  async listen(folder: string): Promise<void> {
    // Goes through /proc/self/fd, since a socket address is limited to 108 bytes.
    const directory = openSync(folder, constants.O_RDONLY | constants.O_DIRECTORY);
    const path = `/proc/self/fd/${directory}/${PROXY_SOCKET}`;
    rmSync(path, { force: true });
    this.#server.once("close", () => closeSync(directory));
    this.#server.on("connection", (socket) => {
      socket.on("error", () => undefined);
      if (this.#descriptors) this.#serve(socket);
      this.#descriptors ??= socket;
    });
    await once(this.#server.listen(path), "listening");
  }

  /** The only IPv6 address that the supervisor is ever sent is ::1. */
  send(kind: number, id: number, value = 0, to?: Endpoint): void {
    const bytes = Buffer.alloc(MESSAGE_BYTES);
    bytes.writeUInt8(kind);
    bytes.writeUInt16LE(to?.port ?? 0, 2);
    bytes.writeUInt32LE(id, 4);
    bytes.writeInt32LE(value, 8);
    if (to && isIPv4(to.address)) bytes.set([...MAPPED_PREFIX, ...to.address.split(".").map(Number)], ADDRESS_AT);
    else if (to) bytes.writeUInt8(1, MESSAGE_BYTES - 1);
    this.#messages?.write(bytes);
  }

  close(): void {
    this.#server.close();
    this.#descriptors?.destroy();
    this.#messages?.destroy();
  }

  #serve(socket: Socket): void {
    this.#server.close();
    this.#messages = socket;
    socket.once("close", this.onClose).on("data", (chunk: Buffer) => {
      let bytes = this.#partial.length > 0 ? Buffer.concat([this.#partial, chunk]) : chunk;
      for (; bytes.length >= MESSAGE_BYTES && !socket.destroyed; bytes = bytes.subarray(MESSAGE_BYTES))
        this.onMessage(this.#decode(bytes));
      this.#partial = bytes;
    });
    socket.resume();
  }

  #decode(bytes: Buffer): LinkMessage {
    const [kind, value] = [bytes.readUInt8(), bytes.readInt32LE(8)];
    const hasAddress = kind === KIND.CONNECT || kind === KIND.LISTEN;
    const hasDescriptor = kind <= KIND.INBOUND && value === 0;
    return {
      kind,
      flags: bytes.readUInt8(1),
      port: bytes.readUInt16LE(2),
      id: bytes.readUInt32LE(4),
      value,
      address: hasAddress ? addressOf(bytes.subarray(ADDRESS_AT, MESSAGE_BYTES)) : "",
      descriptor: hasDescriptor ? descriptors.receive(descriptorOf(this.#descriptors)) : -1,
    };
  }
}
