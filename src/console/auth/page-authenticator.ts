import type { WebSocket } from "ws";
import { TOKEN_PREFIX } from "../../identity/token-store.js";
import type { ConsoleContext } from "../context.js";
import { ChainVerifier } from "../history/chain-verifier.js";
import { PageConnection, type PageServices } from "../page-connection.js";
import { RequestFeeds } from "../request-feed.js";
import { handshake } from "./handshake.js";
import { CLOSE_NOT_A_PERSON, CLOSE_SIGNED_OUT, CLOSE_TRY_AGAIN } from "./proof.js";
import { ConsoleRefusalLog } from "./refusal-log.js";
import { RoleCache } from "./role-cache.js";
import { ServedByKeys } from "./served-by-keys.js";
import type { PageCredentials, SignIn, SignInStore } from "./sign-in-store.js";

/** So that one person cannot use up the descriptors of a daemon that serves many. */
const MAX_PAGES_PER_PERSON = 64;

interface PendingPage {
  readonly socket: WebSocket;
  readonly origin: string;
  readonly address: string | undefined;
  readonly onAuthenticated: () => void;
}

/** Authenticates a page's WebSocket, then hands it to a `PageConnection` for the credential's owner. */
export class PageAuthenticator {
  readonly refusals: ConsoleRefusalLog;
  readonly servedByKeys = new ServedByKeys();
  readonly #pages = new Map<WebSocket, SignIn>();
  readonly #services: PageServices;

  constructor(
    private readonly context: ConsoleContext,
    private readonly signIns: SignInStore,
    private readonly onUse: () => void,
  ) {
    this.refusals = new ConsoleRefusalLog(context.record);
    const chain = new ChainVerifier(context.locations);
    this.#services = { context, requests: new RequestFeeds(context), chain, roles: new RoleCache(context.people) };
  }

  get pageCount(): number {
    return this.#pages.size;
  }

  authenticate(page: PendingPage): void {
    this.#authenticate(page).catch((error) => {
      this.context.logger.error({ err: error }, "a page of the console could not be authenticated");
      page.socket.close(CLOSE_TRY_AGAIN);
    });
  }

  async #authenticate(page: PendingPage): Promise<void> {
    const proofKeyOf = (hash: string): string | undefined =>
      this.signIns.find(hash)?.proof_key ?? this.servedByKeys.proofKeyOf(hash);
    const secret = await handshake(page.socket, page.origin, proofKeyOf);
    if (secret === undefined) return this.#refuse(page);
    const credentials = this.signIns.redeem(secret);
    if (credentials) return this.#open(page, credentials);
    const proved_ms = Date.now();
    // JWTs are not accepted: an agent is given its user's JWT, with all of that user's roles.
    const bearer = secret.startsWith(TOKEN_PREFIX) ? await this.context.people.tryVerifyToken(secret) : undefined;
    if (!bearer) return this.#refuse(page);
    const { subject, roles } = bearer;
    if (!roles.includes("agent")) return this.#open(page, this.signIns.begin({ subject, proved_ms }));
    page.socket.close(CLOSE_NOT_A_PERSON);
    this.refusals.add({ address: page.address, subject, message: "It is an agent's token." });
  }

  #refuse({ socket, address }: PendingPage): void {
    socket.close(CLOSE_SIGNED_OUT);
    this.refusals.add({ address, message: "The credential is unknown, used, expired or ended." });
  }

  async #open({ socket, address, onAuthenticated }: PendingPage, credentials: PageCredentials): Promise<void> {
    const { signIn, isNew } = credentials;
    const { subject } = signIn;
    const open = [...this.#pages.values()].filter((other) => other.subject === subject);
    if (open.length >= MAX_PAGES_PER_PERSON) return socket.close(CLOSE_TRY_AGAIN);
    this.#pages.set(socket, signIn);
    socket.once("close", () => {
      this.#pages.delete(socket);
      this.onUse();
    });
    onAuthenticated();
    this.onUse();
    const person = await this.#services.roles.lookUp(signIn, performance.now());
    if (!person) {
      this.refusals.add({ address, subject, message: "The user or token is gone." });
      return this.#signOut(signIn);
    }
    if (socket.readyState !== socket.OPEN) return;
    const role = person.roles.join(", ") || undefined;
    if (isNew)
      this.context.record({
        type: "access",
        state: "signed_in",
        via: "console",
        by: person.name,
        subject,
        role,
        address,
      });
    this.context.logger.info({ sign_in: signIn.sign_in, subject }, "a page of the console connected");
    new PageConnection(socket, this.#services, credentials, person, () => this.#signOut(signIn)).start();
  }

  #signOut(signIn: SignIn): void {
    this.signIns.end(signIn);
    for (const [socket, { sign_in }] of this.#pages) if (sign_in === signIn.sign_in) socket.close(CLOSE_SIGNED_OUT);
  }
}
