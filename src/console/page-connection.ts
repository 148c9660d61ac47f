import { isDeepStrictEqual } from "node:util";
import type { RawData, WebSocket } from "ws";
import { z } from "zod";
import { GateError, messageOf } from "../common/errors.js";
import { runAsRoot } from "../common/impersonation.js";
import { VERSION } from "../common/package-info.js";
import type { AuthorizedOperatorApi } from "../gateway/human/authorized-operator-api.js";
import type { Person } from "../identity/roles.js";
import { parseMessage } from "./auth/handshake.js";
import { CLOSE_SIGNED_OUT, CLOSE_TRY_AGAIN } from "./auth/proof.js";
import type { RoleCache } from "./auth/role-cache.js";
import type { PageCredentials } from "./auth/sign-in-store.js";
import { CallHandler } from "./call-handler.js";
import type { ConsoleContext } from "./context.js";
import type { ChainVerifier } from "./history/chain-verifier.js";
import { type Call, callSchema, type PageEvent, type Reply } from "./protocol.js";
import type { RequestFeeds } from "./request-feed.js";
import { rightsOf, withRights } from "./rights.js";

/** A terminal's state and command change with no event. */
const POLL_INTERVAL_MS = 1000;
/** A page that is asleep or cut off must not keep terminals and the daemon open. */
const PING_INTERVAL_MS = 30_000;
/** A page that has stopped reading is dropped, and reconnects when it wakes. */
const MAX_UNSENT_BYTES = 64 * 1024 * 1024;

/** How old a look at the person's roles may be, for what a page is told unasked. */
const EVENT_ROLES_MAX_AGE_MS = 4000;
/** These come too often to have a look each. Every other call has one. */
const ROLES_MAX_AGE_MS: Partial<Record<Call["op"], number>> = { type: 1000, drawn: EVENT_ROLES_MAX_AGE_MS };

const numbered = z.object({ n: z.int() });

export interface PageServices {
  readonly context: ConsoleContext;
  readonly requests: RequestFeeds;
  readonly chain: ChainVerifier;
  readonly roles: RoleCache;
}

/** One signed-in page. It has one set of roles: when they change it is closed, and the page connects again with the new. */
export class PageConnection {
  readonly #closed = new AbortController();
  readonly #desk: AuthorizedOperatorApi;
  readonly #calls: CallHandler;
  /** Calls begin in their order, though each waits for a look at the roles. */
  #turn: Promise<unknown> = Promise.resolve();
  readonly #told = new Map<string, string>();

  constructor(
    private readonly socket: WebSocket,
    private readonly services: PageServices,
    private readonly credentials: PageCredentials,
    private readonly person: Person,
    private readonly signOut: () => void,
  ) {
    this.#desk = services.context.desk.authorize(person, "console");
    this.#calls = new CallHandler(services.context, services.chain, this.#desk, this.#send, this.#closed.signal);
  }

  start(): void {
    const { socket, services: shared, person } = this;
    const { token, pageKey } = this.credentials;
    const who = { user: person.name, roles: person.roles, rights: rightsOf(person) };
    this.#send({ event: "welcome", version: VERSION, ...who, now: Date.now(), token, pageKey });
    let hasAnswered = true;
    const ping = (): void => {
      if (hasAnswered) socket.ping();
      else socket.terminate();
      hasAnswered = false;
    };
    const tick = (): void =>
      void this.#assertRoles(performance.now() - EVENT_ROLES_MAX_AGE_MS).then(this.#list, () => undefined);
    const timers = [setInterval(tick, POLL_INTERVAL_MS), setInterval(ping, PING_INTERVAL_MS)];
    const { freezer } = shared.context.desk;
    const subscriptions = [
      shared.requests.subscribe(this.#desk, this.#send),
      this.#desk.terminals.onChange(this.#list),
      () => freezer.off("change", this.#list),
    ];
    freezer.on("change", this.#list);
    this.#list();
    socket.on("pong", () => {
      hasAnswered = true;
    });
    socket.on("message", (data) => void this.#reply(data));
    socket.once("close", () => {
      this.#closed.abort();
      for (const timer of timers) clearInterval(timer);
      for (const unsubscribe of subscriptions) unsubscribe();
    });
  }

  get #isSignedIn(): boolean {
    if (this.credentials.signIn.expires_ms <= Date.now()) this.socket.close(CLOSE_SIGNED_OUT);
    return this.socket.readyState === this.socket.OPEN;
  }

  /** An agent's event comes with that agent's rights, which must not reach what the socket does next. */
  readonly #send = (message: PageEvent | Reply | Uint8Array): void =>
    runAsRoot(() => {
      if (this.socket.bufferedAmount > MAX_UNSENT_BYTES) this.socket.terminate();
      if (this.#isSignedIn) this.socket.send(message instanceof Uint8Array ? message : JSON.stringify(message));
    });

  readonly #list = (): void =>
    runAsRoot(() => {
      if (!this.#isSignedIn) return;
      const terminals = this.#desk.terminals.list().map((listing) => withRights(this.person, listing));
      this.#tellIfNew({ event: "terminals", terminals });
      this.#tellIfNew({ event: "problems", problems: this.services.context.problems(this.person) });
      this.#tellIfNew({ event: "frozen", frozen: this.#desk.frozen });
    });

  #tellIfNew(event: PageEvent): void {
    const text = JSON.stringify(event);
    if (this.#told.get(event.event) !== text) this.#send(event);
    this.#told.set(event.event, text);
  }

  /** Unless they are as at the start, it closes the link and rejects. So does a look that fails. */
  async #assertRoles(since: number): Promise<void> {
    const person = await this.services.roles.lookUp(this.credentials.signIn, since).catch(() => null);
    if (person === undefined) this.signOut();
    else if (!isDeepStrictEqual(person, this.person)) this.socket.close(CLOSE_TRY_AGAIN);
    if (!this.#isSignedIn) throw new GateError("forbidden", { what: "This page is no longer signed in.", next: "" });
  }

  async #reply(data: RawData): Promise<void> {
    const message = parseMessage(data);
    const n = numbered.safeParse(message).data?.n;
    if (n === undefined || !this.#isSignedIn) return;
    const call = callSchema.safeParse(message);
    try {
      if (!call.success) throw new GateError("invalid", { what: z.prettifyError(call.error), next: "" });
      this.#send({ n, value: await this.#answerTo(call.data) });
    } catch (error) {
      const isExpected = error instanceof GateError || this.#closed.signal.aborted;
      if (!isExpected) this.services.context.logger.error({ err: error, op: call.data?.op }, "the console failed");
      this.#send({ n, error: messageOf(error) });
    }
  }

  async #answerTo(call: Call): Promise<unknown> {
    if (call.op === "sign-out") return this.signOut();
    const since = performance.now() - (ROLES_MAX_AGE_MS[call.op] ?? 0);
    const begun = this.#turn.then(() => this.#assertRoles(since)).then(() => ({ answer: this.#calls.handle(call) }));
    this.#turn = begun.catch(() => undefined);
    return (await begun).answer;
  }
}
