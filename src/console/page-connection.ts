import { isDeepStrictEqual } from "node:util";
import type { RawData, WebSocket } from "ws";
import { z } from "zod";
import { GateError, messageOf } from "../common/errors.js";
import { runAsRoot } from "../common/impersonation.js";
import { VERSION } from "../common/package-info.js";
import { AuthorizedOperatorApi } from "../gateway/human/authorized-operator-api.js";
import type { Person } from "../identity/roles.js";
import { parseMessage } from "./auth/handshake.js";
import { CLOSE_SIGNED_OUT, CLOSE_TRY_AGAIN } from "./auth/proof.js";
import type { RoleCache } from "./auth/role-cache.js";
import type { PageCredentials } from "./auth/sign-in-store.js";
import { CallHandler } from "./call-handler.js";
import type { ConsoleContext } from "./context.js";
import type { ChainVerifier } from "./history/chain-verifier.js";
import { type ConsoleCall, callSchema, type PageEvent, type Reply } from "./protocol.js";
import type { RequestFeeds } from "./request-feed.js";
import { rightsOf, withRights } from "./rights.js";

/** A terminal's state and command change without an event, so they are polled. */
const POLL_INTERVAL_MS = 1000;
/** A suspended or unreachable page must not keep terminals and the daemon open. */
const PING_INTERVAL_MS = 30_000;
/** A page that has stopped reading is dropped, and reconnects when it wakes. */
const MAX_UNSENT_BYTES = 64 * 1024 * 1024;

/** The maximum age of the role lookup behind events that are pushed to a page. */
const EVENT_ROLES_MAX_AGE_MS = 4000;
/** These calls are too frequent for a role lookup each. Every other call gets a fresh one. */
const ROLES_MAX_AGE_MS: Partial<Record<ConsoleCall["op"], number>> = { type: 1000, drawn: EVENT_ROLES_MAX_AGE_MS };

const callNumberSchema = z.object({ n: z.int() });

export interface PageServices {
  readonly context: ConsoleContext;
  readonly requests: RequestFeeds;
  readonly chain: ChainVerifier;
  readonly roles: RoleCache;
}

/** One signed-in page, with fixed roles. When they change the socket is closed, and the page reconnects. */
export class PageConnection {
  readonly #closed = new AbortController();
  readonly #operator: AuthorizedOperatorApi;
  readonly #calls: CallHandler;
  /** Calls start in the order of arrival, although each first waits for a role lookup. */
  #queue: Promise<unknown> = Promise.resolve();
  readonly #lastSent = new Map<string, string>();

  constructor(
    private readonly socket: WebSocket,
    private readonly services: PageServices,
    private readonly credentials: PageCredentials,
    private readonly person: Person,
    private readonly signOut: () => void,
  ) {
    this.#operator = new AuthorizedOperatorApi(services.context.operatorApi, person, "console");
    this.#calls = new CallHandler(services.context, services.chain, this.#operator, this.#send, this.#closed.signal);
  }

  start(): void {
    const { socket, services, person } = this;
    const { token, pageKey } = this.credentials;
    const identity = { user: person.name, roles: person.roles, rights: rightsOf(person) };
    this.#send({ event: "welcome", version: VERSION, ...identity, now: Date.now(), token, pageKey });
    let hasPonged = true;
    const ping = (): void => {
      if (hasPonged) socket.ping();
      else socket.terminate();
      hasPonged = false;
    };
    const tick = (): void =>
      void this.#assertRoles(performance.now() - EVENT_ROLES_MAX_AGE_MS).then(this.#sendState, () => undefined);
    const timers = [setInterval(tick, POLL_INTERVAL_MS), setInterval(ping, PING_INTERVAL_MS)];
    const { freezer } = services.context.operatorApi;
    const subscriptions = [
      services.requests.subscribe(this.#operator, this.#send),
      this.#operator.terminals.onChange(this.#sendState),
      () => freezer.off("change", this.#sendState),
    ];
    freezer.on("change", this.#sendState);
    this.#sendState();
    socket.on("pong", () => {
      hasPonged = true;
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

  /** An event may fire while impersonating an agent's user, which must not carry over to the socket's callbacks. */
  readonly #send = (message: PageEvent | Reply | Uint8Array): void =>
    runAsRoot(() => {
      if (this.socket.bufferedAmount > MAX_UNSENT_BYTES) this.socket.terminate();
      if (this.#isSignedIn) this.socket.send(message instanceof Uint8Array ? message : JSON.stringify(message));
    });

  readonly #sendState = (): void =>
    runAsRoot(() => {
      if (!this.#isSignedIn) return;
      const terminals = this.#operator.terminals.list().map((listing) => withRights(this.person, listing));
      this.#sendIfChanged({ event: "terminals", terminals });
      this.#sendIfChanged({ event: "problems", problems: this.services.context.problems(this.person) });
      this.#sendIfChanged({ event: "frozen", frozen: this.#operator.frozen });
    });

  #sendIfChanged(event: PageEvent): void {
    const text = JSON.stringify(event);
    if (this.#lastSent.get(event.event) !== text) this.#send(event);
    this.#lastSent.set(event.event, text);
  }

  /** Closes the socket and rejects if the roles have changed since the page connected, or cannot be looked up. */
  async #assertRoles(notBefore: number): Promise<void> {
    const person = await this.services.roles.lookUp(this.credentials.signIn, notBefore).catch(() => null);
    if (person === undefined) this.signOut();
    else if (!isDeepStrictEqual(person, this.person)) this.socket.close(CLOSE_TRY_AGAIN);
    if (!this.#isSignedIn) throw new GateError("forbidden", { what: "This page is no longer signed in.", next: "" });
  }

  async #reply(data: RawData): Promise<void> {
    const message = parseMessage(data);
    const n = callNumberSchema.safeParse(message).data?.n;
    if (n === undefined || !this.#isSignedIn) return;
    const call = callSchema.safeParse(message);
    try {
      if (!call.success) throw new GateError("invalid", { what: z.prettifyError(call.error), next: "" });
      this.#send({ n, value: await this.#handle(call.data) });
    } catch (error) {
      const isExpected = error instanceof GateError || this.#closed.signal.aborted;
      if (!isExpected) this.services.context.logger.error({ err: error, op: call.data?.op }, "the console failed");
      this.#send({ n, error: messageOf(error) });
    }
  }

  async #handle(call: ConsoleCall): Promise<unknown> {
    if (call.op === "sign-out") return this.signOut();
    const notBefore = performance.now() - (ROLES_MAX_AGE_MS[call.op] ?? 0);
    const started = this.#queue
      .then(() => this.#assertRoles(notBefore))
      .then(() => ({ answer: this.#calls.handle(call) }));
    this.#queue = started.catch(() => undefined);
    return (await started).answer;
  }
}
