import type { RawData, WebSocket } from "ws";
import { z } from "zod";
import { GateError, messageOf } from "../common/errors.js";
import { VERSION } from "../common/package-info.js";
import type { Human } from "../gateway/viewer.js";
import { localUser } from "../identity/principal.js";
import { countAsks } from "./ask-counts.js";
import type { ChainStatus } from "./chain-status.js";
import { messageIn } from "./handshake.js";
import { historyPage } from "./history.js";
import type { ConsoleHost } from "./host.js";
import { explainUnder, policyViews } from "./policies.js";
import { CLOSE_SIGNED_OUT } from "./proof.js";
import { type Call, callSchema, type PageEvent, type Reply } from "./protocol.js";
import { recordingPart, recordingsOf } from "./recordings.js";
import type { RequestFeed } from "./request-feed.js";
import type { Admission } from "./sign-ins.js";
import { Watching } from "./watching.js";

/** A terminal's state and command change with no event. */
const LIST_EVERY_MS = 1000;
/** A page that is asleep or cut off must not keep terminals and the daemon open. */
const PING_EVERY_MS = 30_000;
/** A page that has stopped reading is dropped, and reconnects when it wakes. */
const MAX_UNSENT_BYTES = 64 * 1024 * 1024;

const numbered = z.object({ n: z.int() });

export interface Shared {
  readonly host: ConsoleHost;
  readonly requests: RequestFeed;
  readonly chain: ChainStatus;
}

/** One signed-in page: what it is told, and what it may ask. */
export class PageLink {
  readonly #human: Human = { by: localUser(), via: "console" };
  readonly #closed = new AbortController();
  #watching: Watching | undefined;
  #listed = "";

  constructor(
    private readonly socket: WebSocket,
    private readonly shared: Shared,
    private readonly admission: Admission,
    private readonly signOut: () => void,
  ) {}

  start(): void {
    const { socket, shared } = this;
    const { token, pageKey } = this.admission;
    this.#send({ event: "welcome", version: VERSION, user: this.#human.by, now: Date.now(), token, pageKey });
    let hasAnswered = true;
    const ping = (): void => {
      if (hasAnswered) socket.ping();
      else socket.terminate();
      hasAnswered = false;
    };
    const timers = [setInterval(this.#list, LIST_EVERY_MS), setInterval(ping, PING_EVERY_MS)];
    const subscriptions = [shared.requests.subscribe(this.#send), shared.host.desk.terminals.onChange(this.#list)];
    this.#list();
    socket.on("pong", () => {
      hasAnswered = true;
    });
    socket.on("message", (data) => void this.#reply(data));
    socket.once("close", () => {
      this.#closed.abort();
      for (const timer of timers) clearInterval(timer);
      for (const unsubscribe of subscriptions) unsubscribe();
      this.#unwatch();
    });
  }

  get #isSignedIn(): boolean {
    if (this.admission.signIn.expires_ms <= Date.now()) this.socket.close(CLOSE_SIGNED_OUT);
    return this.socket.readyState === this.socket.OPEN;
  }

  readonly #send = (message: PageEvent | Reply | Uint8Array): void => {
    if (this.socket.bufferedAmount > MAX_UNSENT_BYTES) this.socket.terminate();
    if (this.#isSignedIn) this.socket.send(message instanceof Uint8Array ? message : JSON.stringify(message));
  };

  readonly #list = (): void => {
    if (!this.#isSignedIn) return;
    const terminals = this.shared.host.desk.terminals.list();
    const listed = JSON.stringify(terminals);
    if (listed !== this.#listed) this.#send({ event: "terminals", terminals });
    this.#listed = listed;
  };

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

  #answerTo(call: Call): unknown {
    const { host, chain } = this.shared;
    const { desk, locations } = host;
    const { signal } = this.#closed;
    switch (call.op) {
      case "answer":
        return desk.answer(call.id, { decision: call.decision, scope: call.scope, note: call.note, ...this.#human });
      case "secret":
        return desk.supplySecret(call.id, call.value, this.#human);
      case "grants":
        return desk.standingGrants();
      case "revoke":
        return desk.revoke(call.id, this.#human.by);
      case "kill":
        return desk.terminals.kill(call.id, this.#human);
      case "watch":
        this.#unwatch();
        this.#watching = new Watching(call.watch, call.id, desk.terminals, this.#human, this.#send);
        return undefined;
      case "unwatch":
        return call.watch === this.#watching?.watch && this.#unwatch();
      case "drawn":
        return this.#watched(call).drawn(call.bytes);
      case "type":
        return this.#watched(call).viewer.type(call.keys);
      case "take":
        return this.#watched(call).viewer.take();
      case "give-back":
        return this.#watched(call).viewer.giveBack();
      case "history":
        return historyPage(locations.audit, call.query, signal);
      case "verify":
        return chain.report(call.again);
      case "recordings":
        return recordingsOf(locations.recordings, call.id);
      case "recording":
        return recordingPart(locations.recordings, call.file, call.offset);
      case "policies":
        return policyViews(host);
      case "explain":
        return explainUnder(host, call.policy, call.command);
      case "asks":
        return countAsks(locations.audit, signal);
      case "sign-out":
        return this.signOut();
    }
  }

  /** Keys that were meant for one terminal must never reach the next. */
  #watched({ watch }: { readonly watch: number }): Watching {
    if (this.#watching?.watch === watch) return this.#watching;
    throw new GateError("stale", { what: "This page no longer shows that terminal.", next: "Open it again." });
  }

  #unwatch(): void {
    this.#watching?.viewer.leave();
    this.#watching = undefined;
  }
}
