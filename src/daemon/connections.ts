import type { Socket } from "node:net";
import { GateError } from "../common/errors.js";
import { firstLine } from "../common/lines.js";
import type { People } from "../identity/people.js";
import type { Person } from "../identity/roles.js";

/** A first line holds a client's environment, or a secret. */
const MAX_OPENING_BYTES = 4 * 1024 * 1024;
const OPENING_MS = 30_000;
/** Those that have not said a line yet. Past this many the oldest gives way, so idle ones keep nobody out. */
const MAX_SILENT = 128;
const MAX_EACH = 256;
const LOOK_MS = 1000;
/** A look at someone's groups starts programs, so it is made this seldom unless the policy has changed. */
const GROUPS_MS = 60_000;

/** The callers on the sockets. Anyone on the host can reach a service's, so nobody may use them up. */
export class Connections {
  readonly #silent = new Set<Socket>();
  readonly #open = new Map<string, Map<Socket, Person>>();

  /** `settings` gives another object when the policy has changed. */
  constructor(
    private readonly people: People,
    settings: () => object,
    private readonly isService: boolean,
  ) {
    if (!isService) return;
    let seen = { settings: settings(), at: Date.now() };
    const look = (): void => {
      if (seen.settings === settings() && Date.now() - seen.at < GROUPS_MS) return;
      seen = { settings: settings(), at: Date.now() };
      // A name service that is down takes nobody's roles away.
      this.#endOutdated().catch(() => undefined);
    };
    setInterval(look, LOOK_MS).unref();
  }

  async openingLine(socket: Socket): Promise<string | undefined> {
    if (!this.isService) return firstLine(socket);
    const timer = setTimeout(() => socket.destroy(), OPENING_MS);
    const onData = (): unknown => socket.bytesRead > MAX_OPENING_BYTES && socket.destroy();
    const [oldest = socket] = this.#silent;
    if (this.#silent.add(socket).size > MAX_SILENT) this.#silent.delete(oldest.destroy());
    const line = await firstLine(socket.on("data", onData));
    socket.off("data", onData);
    this.#silent.delete(socket);
    clearTimeout(timer);
    return line;
  }

  /** Counts the connection as this person's. It is ended when they lose a role that they came with. */
  admit(socket: Socket, person: Person): void {
    if (!this.isService || socket.destroyed) return;
    const { subject } = person;
    const theirs = this.#open.get(subject) ?? new Map<Socket, Person>();
    if (theirs.size >= MAX_EACH) {
      throw new GateError("limit_reached", { what: `${subject} has ${MAX_EACH} connections.`, next: "Close some." });
    }
    this.#open.set(subject, theirs.set(socket, person));
    socket.once("close", () => theirs.delete(socket) && theirs.size === 0 && this.#open.delete(subject));
  }

  async #endOutdated(): Promise<void> {
    for (const [subject, theirs] of [...this.#open]) {
      const now = await this.people.find(subject);
      for (const [socket, { roles }] of theirs) if (!roles.every((role) => now?.roles.includes(role))) socket.destroy();
    }
  }
}
