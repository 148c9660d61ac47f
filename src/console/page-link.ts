import { isDeepStrictEqual } from "node:util";
import type { RawData, WebSocket } from "ws";
import { z } from "zod";
import { asService } from "../common/acting.js";
import { GateError, messageOf } from "../common/errors.js";
import { VERSION } from "../common/package-info.js";
import type { PersonalDesk } from "../gateway/personal-desk.js";
import type { Person } from "../identity/roles.js";
import type { ChainStatus } from "./chain-status.js";
import { messageIn } from "./handshake.js";
import type { ConsoleHost } from "./host.js";
import { PageCalls } from "./page-calls.js";
import { CLOSE_SIGNED_OUT, CLOSE_TRY_AGAIN } from "./proof.js";
import { type Call, callSchema, type PageEvent, type Reply } from "./protocol.js";
import type { RequestFeeds } from "./request-feed.js";
import { rightsOf, withRights } from "./rights.js";
import type { RoleLooks } from "./role-looks.js";
import type { Admission } from "./sign-ins.js";

/** A terminal's state and command change with no event. */
const LIST_EVERY_MS = 1000;
/** A page that is asleep or cut off must not keep terminals and the daemon open. */
const PING_EVERY_MS = 30_000;
/** A page that has stopped reading is dropped, and reconnects when it wakes. */
const MAX_UNSENT_BYTES = 64 * 1024 * 1024;

/** How old a look at the person's roles may be, for what a page is told unasked. */
const SHOWN_ROLES_AGE_MS = 4000;
/** These come too often to have a look each. Every other call has one. */
const ROLES_AGE_MS: Partial<Record<Call["op"], number>> = { type: 1000, drawn: SHOWN_ROLES_AGE_MS };

const numbered = z.object({ n: z.int() });

export interface Shared {
  readonly host: ConsoleHost;
  readonly requests: RequestFeeds;
  readonly chain: ChainStatus;
  readonly roles: RoleLooks;
}

/** One signed-in page. It has one set of roles: when they change it is closed, and the page connects again with the new. */
export class PageLink {
  readonly #closed = new AbortController();
  readonly #desk: PersonalDesk;
  readonly #calls: PageCalls;
  /** Calls begin in their order, though each waits for a look at the roles. */
  #turn: Promise<unknown> = Promise.resolve();
  readonly #told = new Map<string, string>();

  constructor(
    private readonly socket: WebSocket,
    private readonly shared: Shared,
    private readonly admission: Admission,
    private readonly person: Person,
    private readonly signOut: () => void,
  ) {
    this.#desk = shared.host.desk.as(person, "console");
    this.#calls = new PageCalls(shared.host, shared.chain, this.#desk, this.#send, this.#closed.signal);
  }

  start(): void {
    const { socket, shared, person } = this;
    const { token, pageKey } = this.admission;
    const who = { user: person.name, roles: person.roles, rights: rightsOf(person) };
    this.#send({ event: "welcome", version: VERSION, ...who, now: Date.now(), token, pageKey });
    let hasAnswered = true;
    const ping = (): void => {
      if (hasAnswered) socket.ping();
      else socket.terminate();
      hasAnswered = false;
    };
    const tick = (): void =>
      void this.#assertRoles(performance.now() - SHOWN_ROLES_AGE_MS).then(this.#list, () => undefined);
    const timers = [setInterval(tick, LIST_EVERY_MS), setInterval(ping, PING_EVERY_MS)];
    const { freezer } = shared.host.desk;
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
    if (this.admission.signIn.expires_ms <= Date.now()) this.socket.close(CLOSE_SIGNED_OUT);
    return this.socket.readyState === this.socket.OPEN;
  }

  /** An agent's event comes with that agent's rights, which must not reach what the socket does next. */
  readonly #send = (message: PageEvent | Reply | Uint8Array): void =>
    asService(() => {
      if (this.socket.bufferedAmount > MAX_UNSENT_BYTES) this.socket.terminate();
      if (this.#isSignedIn) this.socket.send(message instanceof Uint8Array ? message : JSON.stringify(message));
    });

  readonly #list = (): void =>
    asService(() => {
      if (!this.#isSignedIn) return;
      const terminals = this.#desk.terminals.list().map((listing) => withRights(this.person, listing));
      this.#tellIfNew({ event: "terminals", terminals });
      this.#tellIfNew({ event: "problems", problems: this.shared.host.problems(this.person) });
      this.#tellIfNew({ event: "frozen", frozen: this.#desk.frozen });
    });

  #tellIfNew(event: PageEvent): void {
    const text = JSON.stringify(event);
    if (this.#told.get(event.event) !== text) this.#send(event);
    this.#told.set(event.event, text);
  }

  /** Unless they are as at the start, it closes the link and rejects. So does a look that fails. */
  async #assertRoles(since: number): Promise<void> {
    const person = await this.shared.roles.since(this.admission.signIn, since).catch(() => null);
    if (person === undefined) this.signOut();
    else if (!isDeepStrictEqual(person, this.person)) this.socket.close(CLOSE_TRY_AGAIN);
    if (!this.#isSignedIn) throw new GateError("forbidden", { what: "This page is no longer signed in.", next: "" });
  }

  async #reply(data: RawData): Promise<void> {
    const message = messageIn(data);
    const n = numbered.safeParse(message).data?.n;
    if (n === undefined || !this.#isSignedIn) return;
    const call = callSchema.safeParse(message);
    try {
      if (!call.success) throw new GateError("invalid", { what: z.prettifyError(call.error), next: "" });
      this.#send({ n, value: await this.#answerTo(call.data) });
    } catch (error) {
      const isExpected = error instanceof GateError || this.#closed.signal.aborted;
      if (!isExpected) this.shared.host.logger.error({ err: error, op: call.data?.op }, "the console failed");
      this.#send({ n, error: messageOf(error) });
    }
  }

  async #answerTo(call: Call): Promise<unknown> {
    if (call.op === "sign-out") return this.signOut();
    const since = performance.now() - (ROLES_AGE_MS[call.op] ?? 0);
    const begun = this.#turn.then(() => this.#assertRoles(since)).then(() => ({ answer: this.#calls.answerTo(call) }));
    this.#turn = begun.catch(() => undefined);
    return (await begun).answer;
  }
}
