import type { WebSocket } from "ws";
import { TOKEN_PREFIX } from "../identity/tokens.js";
import { ChainStatus } from "./chain-status.js";
import { handshake } from "./handshake.js";
import type { ConsoleHost } from "./host.js";
import { PageLink, type Shared } from "./page-link.js";
import { CLOSE_NOT_A_PERSON, CLOSE_SIGNED_OUT, CLOSE_TRY_AGAIN } from "./proof.js";
import { Refusals } from "./refusals.js";
import { RequestFeeds } from "./request-feed.js";
import { RoleLooks } from "./role-looks.js";
import { ServedBy } from "./served-by.js";
import type { Admission, SignIn, SignIns } from "./sign-ins.js";

/** So that one person cannot use up the descriptors of a daemon that serves many. */
const MAX_PAGES_A_PERSON = 64;

interface Visit {
  readonly socket: WebSocket;
  readonly address: string | undefined;
  readonly onSignedIn: () => void;
}

/** Lets in the pages that show a credential, each as the person whose it is. */
export class Door {
  readonly refusals: Refusals;
  readonly servedBy = new ServedBy();
  readonly #pages = new Map<WebSocket, SignIn>();
  readonly #shared: Shared;

  constructor(
    private readonly host: ConsoleHost,
    private readonly signIns: SignIns,
    private readonly onUse: () => void,
  ) {
    this.refusals = new Refusals(host.record);
    const chain = new ChainStatus(host.locations);
    this.#shared = { host, requests: new RequestFeeds(host), chain, roles: new RoleLooks(host.people) };
  }

  get pages(): number {
    return this.#pages.size;
  }

  receive(socket: WebSocket, origin: string, address: string | undefined, onSignedIn: () => void): void {
    const visit = { socket, address, onSignedIn };
    handshake(socket, origin, {
      proofKeyOf: (hash) => this.signIns.find(hash)?.proof_key ?? this.servedBy.proofKeyOf(hash),
      admit: (secret) =>
        void this.#admit(visit, secret).catch((error) => {
          this.host.logger.error({ err: error }, "a page of the console could not be let in");
          socket.close(CLOSE_TRY_AGAIN);
        }),
      refuse: () => this.#refuse(visit),
    });
  }

  async #admit(visit: Visit, secret: string): Promise<void> {
    const admission = this.signIns.admit(secret);
    if (admission) return this.#open(visit, admission);
    const proved_ms = Date.now();
    // Not a JWT: an agent is given that whole, with every role of its user.
    const bearer = secret.startsWith(TOKEN_PREFIX) ? await this.host.people.withToken(secret) : undefined;
    if (!bearer) return this.#refuse(visit);
    const { subject, roles } = bearer;
    if (!roles.includes("agent")) return this.#open(visit, this.signIns.begin({ subject, proved_ms }));
    visit.socket.close(CLOSE_NOT_A_PERSON);
    this.refusals.note({ address: visit.address, subject, message: "It is an agent's token." });
  }

  #refuse({ socket, address }: Visit): void {
    socket.close(CLOSE_SIGNED_OUT);
    this.refusals.note({ address, message: "The credential is unknown, used, expired or ended." });
  }

  async #open({ socket, address, onSignedIn }: Visit, admission: Admission): Promise<void> {
    const { signIn, isNew } = admission;
    const { subject } = signIn;
    const open = [...this.#pages.values()].filter((other) => other.subject === subject);
    if (open.length >= MAX_PAGES_A_PERSON) return socket.close(CLOSE_TRY_AGAIN);
    this.#pages.set(socket, signIn);
    socket.once("close", () => {
      this.#pages.delete(socket);
      this.onUse();
    });
    onSignedIn();
    this.onUse();
    const person = await this.#shared.roles.since(signIn, performance.now());
    if (!person) {
      this.refusals.note({ address, subject, message: "The user or token is gone." });
      return this.#signOut(signIn);
    }
    if (socket.readyState !== socket.OPEN) return;
    const role = person.roles.join(", ") || undefined;
    if (isNew)
      this.host.record({ type: "access", state: "signed_in", via: "console", by: person.name, subject, role, address });
    this.host.logger.info({ sign_in: signIn.sign_in, subject }, "a page of the console connected");
    new PageLink(socket, this.#shared, admission, person, () => this.#signOut(signIn)).start();
  }

  #signOut(signIn: SignIn): void {
    this.signIns.end(signIn);
    for (const [socket, { sign_in }] of this.#pages) if (sign_in === signIn.sign_in) socket.close(CLOSE_SIGNED_OUT);
  }
}
