import type { Socket } from "node:net";
import { GateError } from "../../common/errors.js";
import { peerUidOf } from "../../common/impersonation.js";
import { firstLine } from "../../common/line-reader.js";
import type { PersonDirectory } from "../../identity/person-directory.js";
import type { Person } from "../../identity/roles.js";
import { errorLine } from "./protocol.js";

/** A first line contains a client's environment, or a secret. */
const MAX_FIRST_LINE_BYTES = { own: 8 * 1024 * 1024, service: 1024 * 1024 };
const FIRST_LINE_TIMEOUT_MS = 30_000;
const MAX_CONNECTIONS_PER_USER = 256;
const CHECK_INTERVAL_MS = 1000;
/** A group lookup starts programs, so it is repeated only this often unless the policy has changed. */
const GROUP_LOOKUP_INTERVAL_MS = 60_000;

/** One user's connections, each with the person that it was identified as. */
interface UserConnections {
  readonly sockets: Map<Socket, Person | undefined>;
  queue: Promise<unknown>;
}

function refuse(socket: Socket, error: unknown): undefined {
  socket.end(errorLine(error), () => socket.destroy());
}

const lineOrRefusal = (socket: Socket, maxBytes: number): Promise<string | undefined> =>
  firstLine(socket, maxBytes).catch((error) => refuse(socket, error));

/** Tracks connections to the sockets. Any user can connect to a service's, so each user's share is limited. */
export class ConnectionTracker {
  /** By user id. */
  readonly #byUid = new Map<number | undefined, UserConnections>();
  readonly #bySocket = new WeakMap<Socket, UserConnections>();

  /** `settings` returns a new object when the policy has changed. */
  constructor(
    private readonly people: PersonDirectory,
    settings: () => object,
    private readonly isService: boolean,
  ) {
    if (!isService) return;
    let lastCheck = { settings: settings(), at: Date.now() };
    const check = (): void => {
      if (lastCheck.settings === settings() && Date.now() - lastCheck.at < GROUP_LOOKUP_INTERVAL_MS) return;
      lastCheck = { settings: settings(), at: Date.now() };
      // An outage of the name service removes nobody's roles.
      this.#closeIfRolesLost().catch(() => undefined);
    };
    setInterval(check, CHECK_INTERVAL_MS).unref();
  }

  /** Undefined if the connection has closed or is over the limit, which is applied before any work is done for it. */
  async readFirstLine(socket: Socket): Promise<string | undefined> {
    if (!this.isService) return lineOrRefusal(socket, MAX_FIRST_LINE_BYTES.own);
    const uid = peerUidOf(socket);
    const user: UserConnections = this.#byUid.get(uid) ?? { sockets: new Map(), queue: Promise.resolve() };
    if (user.sockets.size >= MAX_CONNECTIONS_PER_USER) {
      const excess = new GateError("limit_reached", {
        what: `You have ${MAX_CONNECTIONS_PER_USER} connections.`,
        next: "Close some.",
      });
      return refuse(socket, excess);
    }
    this.#byUid.set(uid, user);
    user.sockets.set(socket, undefined);
    this.#bySocket.set(socket, user);
    socket.once("close", () => user.sockets.delete(socket));
    const timer = setTimeout(() => socket.destroy(), FIRST_LINE_TIMEOUT_MS);
    const line = await lineOrRefusal(socket, MAX_FIRST_LINE_BYTES.service);
    clearTimeout(timer);
    return line;
  }

  /**
   * Identifying a caller starts programs, so it is done for one of a user's connections at a time. The connection is
   * closed if the person later loses a role that they had when they connected.
   */
  identify<Peer extends { person: Person }>(
    socket: Socket,
    identify: () => Promise<Peer | undefined>,
  ): Promise<Peer | undefined> {
    const user = this.#bySocket.get(socket);
    if (!user) return identify();
    const found = user.queue.then(async () => {
      const peer = socket.destroyed ? undefined : await identify();
      if (user.sockets.has(socket)) user.sockets.set(socket, peer?.person);
      return peer;
    });
    user.queue = found.catch(() => undefined);
    return found;
  }

  async #closeIfRolesLost(): Promise<void> {
    for (const { sockets } of [...this.#byUid.values()]) {
      const known = [...sockets].flatMap(([socket, person]) => (person ? { socket, ...person } : []));
      const now = known[0] && (await this.people.find(known[0].subject));
      for (const { socket, roles } of known) if (!roles.every((role) => now?.roles.includes(role))) socket.destroy();
    }
  }
}
