// The servers in a user's sandboxes, and their ports on the host's loopback. None is ever opened to other machines.
import { once } from "node:events";
import { createServer, type Server, type Socket } from "node:net";
import { systemCodeOf } from "../../common/errors.js";
import { SANDBOX_ADDRESS } from "../stub-addresses.js";
import { reset } from "./connection-ends.js";
import { forward } from "./relay.js";
import type { Endpoint } from "./supervisor-link.js";

/** A sandbox that has servers. */
export interface ServerOwner {
  readonly group: string;
  openInbound(to: Endpoint): Promise<Socket>;
  /** Resolves when the listeners that it has closed are withdrawn. */
  sweep(): Promise<void>;
}

export interface Listener extends Endpoint {
  readonly id: number;
  readonly isV6Only: boolean;
}

/** One loopback address at which a listener is reached. */
interface Entry {
  readonly owner: ServerOwner;
  readonly id: number;
  readonly address: string;
  readonly inside: Endpoint;
  server?: Server;
}

function loopbackAddressesOf({ address, isV6Only }: Listener): string[] {
  if (address === "::") return isV6Only ? ["::1"] : ["127.0.0.1", "::1"];
  if (address === "0.0.0.0" || address === SANDBOX_ADDRESS) return ["127.0.0.1"];
  return address === "::1" || address.startsWith("127.") ? [address] : [];
}

async function serve({ owner, inside }: Entry, outside: Socket): Promise<void> {
  outside.on("error", () => undefined);
  const socket = await owner.openInbound(inside).catch(() => reset(outside));
  if (!socket) return;
  forward(outside, socket);
  forward(socket, outside);
}

export class PublishedServers {
  #entries: Entry[] = [];

  /** Makes a listener known to the sandboxes of its group. */
  add(owner: ServerOwner, listener: Listener): void {
    for (const address of loopbackAddressesOf(listener)) {
      const inside = { address: listener.address === SANDBOX_ADDRESS ? SANDBOX_ADDRESS : address, port: listener.port };
      this.#entries.push({ owner, id: listener.id, address, inside });
    }
  }

  /** Opens its port on the host. Returns false, and opens nothing, if something else has that port. */
  async publish(owner: ServerOwner, { id, port }: Listener): Promise<boolean> {
    const rivals = this.#entries.filter((entry) => entry.owner !== owner && entry.inside.port === port);
    await Promise.all(rivals.map((rival) => rival.owner.sweep()));
    const entries = this.#entries.filter((entry) => entry.owner === owner && entry.id === id);
    const areOpen = await Promise.all(entries.map((entry) => this.#open(entry)));
    if (areOpen.every(Boolean)) return true;
    for (const entry of entries) {
      entry.server?.close();
      entry.server = undefined;
    }
    return false;
  }

  /** Without `id`, all of the owner's. Their connections go on. */
  withdraw(owner: ServerOwner, id?: number): void {
    const gone = this.#entries.filter((entry) => entry.owner === owner && entry.id === (id ?? entry.id));
    this.#entries = this.#entries.filter((entry) => !gone.includes(entry));
    for (const { server } of gone) if (!this.#entries.some((entry) => entry.server === server)) server?.close();
  }

  /** Whether any sandbox listens on that port. */
  hasPort(port: number): boolean {
    return this.#entries.some(({ inside }) => inside.port === port);
  }

  /** Opens a connection to the server that another sandbox of the group has there, if one does. */
  routeTo({ group }: ServerOwner, { address, port }: Endpoint): (() => Promise<Socket>) | undefined {
    const entry = this.#entries.findLast(
      (one) => one.owner.group === group && one.address === address && one.inside.port === port,
    );
    return entry && (() => entry.owner.openInbound(entry.inside));
  }

  async #open(entry: Entry): Promise<boolean> {
    const { owner, address, inside } = entry;
    // With SO_REUSEPORT, a sandbox has several listeners on one port.
    const isTwin = (other: Entry): boolean =>
      other.owner === owner && other.address === address && other.inside.port === inside.port;
    entry.server = this.#entries.find((other) => isTwin(other) && other.server)?.server;
    if (entry.server) return true;
    const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => void serve(entry, socket));
    entry.server = server.on("error", () => undefined);
    return once(server.listen(inside.port, address), "listening").then(
      () => this.#entries.includes(entry) || !!server.close(),
      // A host without IPv6 has no ::1.
      (error) => ["EADDRNOTAVAIL", "EAFNOSUPPORT"].includes(systemCodeOf(error) ?? ""),
    );
  }
}
