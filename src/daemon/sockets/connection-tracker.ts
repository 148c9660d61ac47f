import type { Socket } from "node:net";
import { GateError } from "../../common/errors.js";
import { peerUidOf } from "../../common/impersonation.js";
import { firstLine } from "../../common/line-reader.js";
import type { PersonDirectory } from "../../identity/person-directory.js";
import type { Person } from "../../identity/roles.js";
import { errorLine } from "./protocol.js";

/** A first line holds a client's environment, or a secret. */
const MAX_FIRST_LINE_BYTES = { own: 8 * 1024 * 1024, service: 1024 * 1024 };
const FIRST_LINE_TIMEOUT_MS = 30_000;
const MAX_CONNECTIONS_PER_USER = 256;
const CHECK_INTERVAL_MS = 1000;
/** A look at someone's groups starts programs, so it is made this seldom unless the policy has changed. */
const GROUP_LOOKUP_INTERVAL_MS = 60_000;

/** One user's connections, each with who they were found to be. */
interface UserConnections {
  readonly sockets: Map<Socket, Person | undefined>;
  turn: Promise<unknown>;
}

function refuse(socket: Socket, error: unknown): undefined {
  socket.end(errorLine(error), () => socket.destroy());
}

const lineOrRefusal = (socket: Socket, maxBytes: number): Promise<string | undefined> =>
  firstLine(socket, maxBytes).catch((error) => refuse(socket, error));

/** The callers on the sockets. Anyone on the host can reach a service's, so nobody may use them up. */
export class ConnectionTracker {
  /** By user id. */
  readonly #shares = new Map<number | undefined, UserConnections>();
  readonly #shareOf = new WeakMap<Socket, UserConnections>();

  /** `settings` gives another object when the policy has changed. */
  constructor(
    private readonly people: PersonDirectory,
    settings: () => object,
    private readonly isService: boolean,
  ) {
    if (!isService) return;
    let seen = { settings: settings(), at: Date.now() };
    const look = (): void => {
      if (seen.settings === settings() && Date.now() - seen.at < GROUP_LOOKUP_INTERVAL_MS) return;
      seen = { settings: settings(), at: Date.now() };
      // A name service that is down takes nobody's roles away.
      this.#endOutdated().catch(() => undefined);
    };
    setInterval(look, CHECK_INTERVAL_MS).unref();
  }

  /** Nothing if the connection has ended, or is one too many. It counts from here, before anything is spent on it. */
  async readFirstLine(socket: Socket): Promise<string | undefined> {
    if (!this.isService) return lineOrRefusal(socket, MAX_FIRST_LINE_BYTES.own);
    const uid = peerUidOf(socket);
    const share: UserConnections = this.#shares.get(uid) ?? { sockets: new Map(), turn: Promise.resolve() };
    if (share.sockets.size >= MAX_CONNECTIONS_PER_USER) {
      const excess = new GateError("limit_reached", {
        what: `You have ${MAX_CONNECTIONS_PER_USER} connections.`,
        next: "Close some.",
      });
      return refuse(socket, excess);
    }
    this.#shares.set(uid, share);
    share.sockets.set(socket, undefined);
    this.#shareOf.set(socket, share);
    socket.once("close", () => share.sockets.delete(socket));
    const timer = setTimeout(() => socket.destroy(), FIRST_LINE_TIMEOUT_MS);
    const line = await lineOrRefusal(socket, MAX_FIRST_LINE_BYTES.service);
    clearTimeout(timer);
    return line;
  }

  /**
   * Finding out who calls starts programs, so it is done for one of a user's connections at a time. The connection is
   * ended when they lose a role that they came with.
   */
  identify<Peer extends { person: Person }>(
    socket: Socket,
    identify: () => Promise<Peer | undefined>,
  ): Promise<Peer | undefined> {
    const share = this.#shareOf.get(socket);
    if (!share) return identify();
    const found = share.turn.then(async () => {
      const peer = socket.destroyed ? undefined : await identify();
      if (share.sockets.has(socket)) share.sockets.set(socket, peer?.person);
      return peer;
    });
    share.turn = found.catch(() => undefined);
    return found;
  }

  async #endOutdated(): Promise<void> {
    for (const { sockets } of [...this.#shares.values()]) {
      const known = [...sockets].flatMap(([socket, person]) => (person ? { socket, ...person } : []));
      const now = known[0] && (await this.people.find(known[0].subject));
      for (const { socket, roles } of known) if (!roles.every((role) => now?.roles.includes(role))) socket.destroy();
    }
  }
}
