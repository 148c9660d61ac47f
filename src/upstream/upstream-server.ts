import { setTimeout as sleep } from "node:timers/promises";
import { GateError, messageOf } from "../common/errors.js";
import { runAsRoot } from "../common/impersonation.js";
import { ellipsize } from "../common/text/format.js";
import { waitAtMost } from "../common/timers.js";
import type { ToolRequest } from "../policy/request.js";
import { UPSTREAM_DEFAULTS, type UpstreamDefinition } from "../policy/upstream/upstream-schema.js";
import type { Allowed } from "../policy/verdict.js";
import type { ConnectionOptions, UpstreamConnection } from "./connection.js";
import { debounceByKey, rateWindow } from "./pacing.js";
import { redactJson } from "./redaction.js";
import type { ToolCatalog } from "./tool-catalog.js";
import {
  ConnectionError,
  type ListItems,
  type McpListName,
  type Progress,
  type UpstreamOperation,
  type UpstreamReply,
  type UpstreamTarget,
} from "./types.js";

interface ServerParts extends Pick<ConnectionOptions, "onServerRequest" | "onRefused"> {
  readonly name: string;
  readonly definition: UpstreamDefinition;
  readonly catalog: ToolCatalog;
  /** Records a start, and returns what to start. Throws if the server must not start. */
  target(): UpstreamTarget;
  /** Appended to the cause of a failed start. */
  startAdvice(): string;
  mask(text: string): string;
  /** Masks only the server's own credentials, so that an example in a description stays as it is. */
  maskOwn(text: string): string;
  onEnded(cause: string): void;
  onChanged(list: McpListName): void;
}

/** A server that stays up for `steady` has its next failure counted as the first. */
const BACK_OFF_MS = { first: 250, max: 60_000, steady: 30_000, awaited: 1000 };
/** A client gives up on its first listing after about ten seconds. A slower server is announced once it runs. */
const LISTING_WAIT_MS = { starting: 8000, running: 2000 };
const PROBE_MS = 10_000;
const BETWEEN_LISTINGS_MS = 20;
const BETWEEN_NOTICES_MS = 100;
/** More would pile up in front of a slow client. */
const MAX_PROGRESS_PER_SECOND = 100;
const MAX_ERROR_CHARS = 500;

/** Keeps one server running for one principal. A misbehaving server fails only its own calls, and no call is sent twice. */
export class UpstreamServer {
  readonly #limits: typeof UPSTREAM_DEFAULTS | Required<Pick<UpstreamDefinition, keyof typeof UPSTREAM_DEFAULTS>>;
  readonly #listingDeadline = Date.now() + LISTING_WAIT_MS.starting;
  #state: "starting" | "running" | "failed" | "stopped" = "starting";
  #connection: UpstreamConnection | undefined;
  #isModern = false;
  #starting: Promise<void>;
  #startedAt = 0;
  #lastError = "";
  #failures = 0;
  #restart: { readonly at: number; readonly timer: NodeJS.Timeout } | undefined;
  #nextListing: Promise<void> | undefined;
  #lastListing: Promise<unknown> = Promise.resolve();
  /** The listing that follows the server's `tools/list_changed` notification. */
  #announced: Promise<void> | undefined;
  readonly #callTimers = new Set<NodeJS.Timeout>();
  readonly #closing = new Set<Promise<void>>();
  #humansAwaited = 0;

  constructor(private readonly parts: ServerParts) {
    this.#limits = { ...UPSTREAM_DEFAULTS, ...parts.definition };
    this.#starting = this.#start();
  }

  get connection(): UpstreamConnection | undefined {
    return this.#state === "running" ? this.#connection : undefined;
  }

  /** The server has been launched, and does not serve yet. */
  get isStarting(): boolean {
    return this.#state === "starting" && this.#connection !== undefined;
  }

  /** Brings the catalog up to date, as far as the time allowed for a listing permits. */
  async refresh(): Promise<void> {
    if (this.connection) await waitAtMost(LISTING_WAIT_MS.running, this.#relist());
    else await waitAtMost(this.#listingDeadline - Date.now(), this.#starting);
  }

  /** Empty if the server fails to list. */
  async list<Name extends Exclude<keyof ListItems, "tools">>(name: Name): Promise<ListItems[Name][]> {
    if (!this.connection) await this.refresh();
    const listing = this.connection?.list(name, AbortSignal.timeout(LISTING_WAIT_MS.starting));
    return (await listing?.then((items) => redactJson(items, this.parts.maskOwn)).catch(() => [])) ?? [];
  }

  /** Throws unless the server runs, or starts shortly. */
  async ready(): Promise<void> {
    const restart = this.#restart;
    if (restart && restart.at - Date.now() <= BACK_OFF_MS.awaited) await sleep(restart.at - Date.now() + 1);
    await this.#starting;
    await this.#announced;
    this.assertRunning();
  }

  assertRunning(): void {
    if (!this.connection) throw this.#unavailable();
  }

  /** No call times out while a human is being asked on the server's behalf. */
  async awaitingHuman<Value>(answer: Promise<Value>): Promise<Value> {
    this.#humansAwaited++;
    try {
      return await answer;
    } finally {
      this.#humansAwaited--;
      for (const timer of this.#callTimers) timer.refresh();
    }
  }

  /** The arguments are the verdict's, so that what was judged is what is sent. */
  async send(
    { request }: Allowed<ToolRequest>,
    operation: UpstreamOperation,
    { stop, onProgress }: { stop: AbortController; onProgress(progress: Progress): void },
  ): Promise<UpstreamReply> {
    const { connection } = this;
    if (!connection) throw this.#unavailable();
    const judged = request.upstream?.arguments ?? {};
    const sent = operation.kind === "tool" ? { ...operation, arguments: judged } : { ...operation, ...judged };
    const seconds = this.#limits.call_seconds;
    let isTimedOut = false;
    const timer = setTimeout(() => {
      isTimedOut = this.#humansAwaited === 0;
      if (isTimedOut) stop.abort("It took too long.");
      else timer.refresh();
    }, seconds * 1000);
    this.#callTimers.add(timer);
    const mayReport = rateWindow(MAX_PROGRESS_PER_SECOND, 1000);
    const onprogress = (progress: Progress): void => {
      timer.refresh();
      if (mayReport()) onProgress(progress);
    };
    try {
      return await connection.send(sent, { signal: stop.signal, onprogress });
    } catch (error) {
      if (isTimedOut) void this.#relist();
      const why = isTimedOut ? `It sent nothing for ${seconds} s (call_seconds).` : "The call was cancelled.";
      if (stop.signal.aborted) throw this.#noResult(connection, new ConnectionError(why));
      const reason = connection.classifyError(error);
      if (reason.isFatal) this.#fail(connection, reason);
      throw this.#noResult(connection, reason);
    } finally {
      clearTimeout(timer);
      this.#callTimers.delete(timer);
    }
  }

  async stop(cause: string): Promise<void> {
    if (this.#state === "starting" || this.#state === "running") this.parts.onEnded(cause);
    this.#state = "stopped";
    this.#lastError = `It was stopped, since ${cause}.`;
    clearTimeout(this.#restart?.timer);
    this.#restart = undefined;
    this.parts.catalog.close();
    this.#disconnect();
    await Promise.all(this.#closing);
  }

  async #start(): Promise<void> {
    const seconds = this.#limits.start_seconds;
    this.#state = "starting";
    this.#restart = undefined;
    let connection: UpstreamConnection | undefined;
    let signal: AbortSignal | undefined;
    try {
      const { UpstreamConnection } = await runAsRoot(() => import("./connection.js"));
      signal = AbortSignal.timeout(seconds * 1000);
      for (let isConnected = false, mayDecline = true; !isConnected; mayDecline = false) {
        if (this.#state !== "starting") return;
        this.#disconnect();
        connection = undefined;
        this.#connection = connection = new UpstreamConnection(this.parts.target(), this.#connectionOptions());
        isConnected = await connection.connect(signal, mayDecline);
        if (!isConnected) this.#isModern = !this.#isModern;
      }
      const tools = redactJson((await connection?.list("tools", signal)) ?? [], this.parts.maskOwn);
      if (this.#state !== "starting") return;
      this.#state = "running";
      this.#startedAt = Date.now();
      this.parts.catalog.update(tools);
      this.parts.onChanged("resources");
      this.parts.onChanged("prompts");
    } catch (error) {
      const timedOut = signal?.aborted && new ConnectionError(`It did not start within ${seconds} s (start_seconds).`);
      this.#fail(connection, timedOut || (connection?.classifyError(error) ?? new ConnectionError(messageOf(error))));
    }
  }

  #connectionOptions(): ConnectionOptions {
    const { definition, onServerRequest, onRefused } = this.parts;
    const announce = debounceByKey(this.parts.onChanged, BETWEEN_NOTICES_MS);
    return {
      maxBytes: this.#limits.max_result_bytes,
      sampling: definition.sampling === true,
      elicitation: definition.elicitation === true,
      isModern: this.#isModern,
      onServerRequest,
      onRefused,
      onChanged: (list) => {
        if (list === "tools") this.#announced = this.#relist(true);
        else announce(list);
      },
      onClosed: (connection) => {
        if (this.connection === connection)
          this.#fail(connection, connection.classifyError("It closed the connection"));
      },
    };
  }

  /** Starts a new listing of the tools. A server that does not answer has failed, unless a call may be keeping it busy. */
  #relist(isAnnounced = false): Promise<void> {
    if (this.#nextListing) return this.#nextListing;
    this.#nextListing = Promise.all([this.#starting, this.#lastListing]).then(async () => {
      this.#nextListing = undefined;
      const { connection } = this;
      const signal = AbortSignal.timeout(Math.min(PROBE_MS, this.#limits.call_seconds * 1000));
      try {
        const tools = await connection?.list("tools", signal);
        if (tools && this.connection === connection) this.parts.catalog.update(redactJson(tools, this.parts.maskOwn));
      } catch (error) {
        if (!connection || (signal.aborted && this.#callTimers.size > 0 && !isAnnounced)) return;
        const silent = signal.aborted && new ConnectionError("It has stopped answering.");
        this.#fail(connection, silent || connection.classifyError(error));
      }
    });
    this.#lastListing = this.#nextListing.then(() => sleep(BETWEEN_LISTINGS_MS));
    return this.#nextListing;
  }

  #fail(connection: UpstreamConnection | undefined, reason: ConnectionError): void {
    if (this.#state === "failed" || this.#state === "stopped" || (connection && connection !== this.#connection))
      return;
    if (this.#state === "running" && Date.now() - this.#startedAt > BACK_OFF_MS.steady) this.#failures = 0;
    this.#lastError = this.#describe(connection, reason) + (this.isStarting ? this.parts.startAdvice() : "");
    this.#state = "failed";
    this.#disconnect();
    const ms = Math.min(BACK_OFF_MS.first * 2 ** this.#failures++, BACK_OFF_MS.max);
    const timer = setTimeout(() => {
      this.#starting = this.#start();
    }, ms);
    this.#restart = { at: Date.now() + ms, timer };
    this.parts.catalog.recordError(this.#lastError);
    this.parts.onEnded(this.#lastError);
  }

  #disconnect(): void {
    const connection = this.#connection;
    this.#connection = undefined;
    const closed = connection?.close().catch(() => undefined);
    if (!closed) return;
    this.#closing.add(closed);
    void closed.then(() => this.#closing.delete(closed));
  }

  #describe(connection: UpstreamConnection | undefined, { message, isTooLarge }: ConnectionError): string {
    const { mask } = this.parts;
    return ellipsize(mask(message), MAX_ERROR_CHARS) + ((!isTooLarge && connection?.strayOutput(mask)) || "");
  }

  #unavailable(): GateError {
    const ms = this.#restart && Math.max(this.#restart.at - Date.now(), 0);
    const again = ms === undefined ? "Call again." : `It is started again in ${Math.ceil(ms / 1000)} s.`;
    const text = {
      what: `Nothing was sent: the server "${this.parts.name}" is not running.`,
      why: this.#lastError,
      next: `${again} The user can see its state with \`ptygate upstream list\`.`,
    };
    return new GateError("unavailable", text, ms);
  }

  #noResult(connection: UpstreamConnection, reason: ConnectionError): GateError {
    return new GateError(reason.isTooLarge ? "limit_reached" : "unavailable", {
      what: `There is no result from the server "${this.parts.name}".`,
      why: this.#describe(connection, reason),
      next: `The call may have taken effect, and was not repeated. ${reason.isTooLarge ? "Ask for less at a time." : "Check before you repeat it."}`,
    });
  }
}
