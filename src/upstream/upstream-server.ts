import { setTimeout as sleep } from "node:timers/promises";
import { GateError, messageOf } from "../common/errors.js";
import { runAsRoot } from "../common/impersonation.js";
import { ellipsize } from "../common/text/format.js";
import { waitAtMost } from "../common/timers.js";
import type { ToolRequest } from "../policy/request.js";
import { UPSTREAM_DEFAULTS, type UpstreamDefinition } from "../policy/upstream/upstream-schema.js";
import type { Allowed } from "../policy/verdict.js";
import type { ConnectionOptions, ListItems, UpstreamConnection } from "./connection.js";
import { debounceByKey, rateWindow } from "./pacing.js";
import { redactJson } from "./redaction.js";
import type { ToolCatalog } from "./tool-catalog.js";
import {
  ConnectionError,
  type ListName,
  type Progress,
  type Tool,
  type UpstreamOperation,
  type UpstreamReply,
  type UpstreamTarget,
} from "./types.js";

export interface ServerParts extends Pick<ConnectionOptions, "onQuestion" | "onRefused"> {
  readonly name: string;
  readonly definition: UpstreamDefinition;
  readonly catalog: ToolCatalog;
  /** Records a start, and says what to start. Throws if nothing may. */
  target(): UpstreamTarget;
  /** Follows the cause of a start that failed. */
  startAdvice(): string;
  mask(text: string): string;
  /** Masks only the server's own credentials, so that an example in a description stays as it is. */
  maskOwn(text: string): string;
  onEnded(cause: string): void;
  onChanged(list: ListName): void;
}

/** A server that stays up for `steady` has its next failure counted as the first. */
const BACK_OFF_MS = { first: 250, most: 60_000, steady: 30_000, awaited: 1000 };
/** A client gives up on its first listing after about ten seconds. A later server is announced when it comes. */
const LISTING_WAIT_MS = { starting: 8000, running: 2000 };
const PROBE_MS = 10_000;
const BETWEEN_LOOKS_MS = 20;
const BETWEEN_NOTICES_MS = 100;
/** More would pile up in front of a slow client. */
const MAX_PROGRESS_PER_SECOND = 100;
const MAX_FAULT_CHARS = 500;

/** Keeps one server running for one principal. Whatever it does costs only its own calls, and none is sent twice. */
export class UpstreamServer {
  readonly #limits: typeof UPSTREAM_DEFAULTS | Required<Pick<UpstreamDefinition, keyof typeof UPSTREAM_DEFAULTS>>;
  readonly #listingDeadline = Date.now() + LISTING_WAIT_MS.starting;
  #state: "starting" | "running" | "failed" | "stopped" = "starting";
  #link: UpstreamConnection | undefined;
  #isModern = false;
  #starting: Promise<void>;
  #startedAt = 0;
  #fault = "";
  #failures = 0;
  #restart: { readonly at: number; readonly timer: NodeJS.Timeout } | undefined;
  #nextLook: Promise<void> | undefined;
  #lastLook: Promise<unknown> = Promise.resolve();
  /** The listing that follows its word that the tools have changed. */
  #announced: Promise<void> | undefined;
  readonly #timers = new Set<NodeJS.Timeout>();
  readonly #closing = new Set<Promise<void>>();
  #humansAwaited = 0;

  constructor(private readonly parts: ServerParts) {
    this.#limits = { ...UPSTREAM_DEFAULTS, ...parts.definition };
    this.#starting = this.#start();
  }

  get connection(): UpstreamConnection | undefined {
    return this.#state === "running" ? this.#link : undefined;
  }

  /** It has been launched, and does not serve yet. */
  get isStarting(): boolean {
    return this.#state === "starting" && this.#link !== undefined;
  }

  /** Brings the catalog up to date, as far as that can be done in the time that a listing has. */
  async refresh(): Promise<void> {
    if (this.connection) await waitAtMost(LISTING_WAIT_MS.running, this.#look());
    else await waitAtMost(this.#listingDeadline - Date.now(), this.#starting);
  }

  /** A server that fails at it has none. */
  async list<Name extends Exclude<keyof ListItems, "tools">>(name: Name): Promise<ListItems[Name][]> {
    if (!this.connection) await this.refresh();
    const listing = this.connection?.list(name, AbortSignal.timeout(LISTING_WAIT_MS.starting));
    return (await listing?.then((items) => redactJson(items, this.parts.maskOwn)).catch(() => [])) ?? [];
  }

  /** Throws unless it runs, or does so shortly. */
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

  /** No call times out while a human is asked on the server's account. */
  async awaitingHuman<Value>(answer: Promise<Value>): Promise<Value> {
    this.#humansAwaited++;
    try {
      return await answer;
    } finally {
      this.#humansAwaited--;
      for (const timer of this.#timers) timer.refresh();
    }
  }

  /** The arguments are the verdict's, so that what was judged is what is sent. */
  async send(
    { request }: Allowed<ToolRequest>,
    errand: UpstreamOperation,
    tool: Tool | undefined,
    { stop, onProgress }: { stop: AbortController; onProgress(progress: Progress): void },
  ): Promise<UpstreamReply> {
    const { connection: link } = this;
    if (!link) throw this.#unavailable();
    const judged = request.upstream?.arguments ?? {};
    const sent = errand.kind === "tool" ? { ...errand, arguments: judged } : { ...errand, ...judged };
    const seconds = this.#limits.call_seconds;
    let isLate = false;
    const timer = setTimeout(() => {
      isLate = this.#humansAwaited === 0;
      if (isLate) stop.abort("It took too long.");
      else timer.refresh();
    }, seconds * 1000);
    this.#timers.add(timer);
    const mayReport = rateWindow(MAX_PROGRESS_PER_SECOND, 1000);
    const onprogress = (progress: Progress): void => {
      timer.refresh();
      if (mayReport()) onProgress(progress);
    };
    try {
      return await link.send(sent, tool, { signal: stop.signal, onprogress });
    } catch (error) {
      if (isLate) void this.#look();
      if (isLate) throw this.#unanswered(link, new ConnectionError(`It sent nothing for ${seconds} s (call_seconds).`));
      if (stop.signal.aborted) throw this.#unanswered(link, new ConnectionError("The call was cancelled."));
      const { fault, isFatal } = link.classifyError(error);
      if (isFatal) this.#lose(link, fault);
      throw this.#unanswered(link, fault);
    } finally {
      clearTimeout(timer);
      this.#timers.delete(timer);
    }
  }

  async stop(cause: string): Promise<void> {
    if (this.#state === "starting" || this.#state === "running") this.parts.onEnded(cause);
    this.#state = "stopped";
    this.#fault = `It was stopped, since ${cause}.`;
    clearTimeout(this.#restart?.timer);
    this.#restart = undefined;
    this.parts.catalog.close();
    this.#drop();
    await Promise.all(this.#closing);
  }

  async #start(): Promise<void> {
    const seconds = this.#limits.start_seconds;
    this.#state = "starting";
    this.#restart = undefined;
    let link: UpstreamConnection | undefined;
    let signal: AbortSignal | undefined;
    try {
      const { UpstreamConnection } = await runAsRoot(() => import("./connection.js"));
      signal = AbortSignal.timeout(seconds * 1000);
      for (let isConnected = false, mayDecline = true; !isConnected; mayDecline = false) {
        if (this.#state !== "starting") return;
        this.#drop();
        link = undefined;
        const made: UpstreamConnection = new UpstreamConnection(
          this.parts.target(),
          this.#optionsFor(() => made),
        );
        this.#link = link = made;
        isConnected = await made.connect(signal, mayDecline);
        if (!isConnected) this.#isModern = !this.#isModern;
      }
      const tools = redactJson((await link?.list("tools", signal)) ?? [], this.parts.maskOwn);
      if (this.#state !== "starting") return;
      this.#state = "running";
      this.#startedAt = Date.now();
      this.parts.catalog.update(tools);
      this.parts.onChanged("resources");
      this.parts.onChanged("prompts");
    } catch (error) {
      const late = signal?.aborted && new ConnectionError(`It did not start within ${seconds} s (start_seconds).`);
      this.#lose(link, late || (link?.classifyError(error).fault ?? new ConnectionError(messageOf(error))));
    }
  }

  #optionsFor(linkOf: () => UpstreamConnection): ConnectionOptions {
    const { definition, onQuestion, onRefused } = this.parts;
    const announce = debounceByKey(this.parts.onChanged, BETWEEN_NOTICES_MS);
    return {
      maxBytes: this.#limits.max_result_bytes,
      sampling: definition.sampling === true,
      elicitation: definition.elicitation === true,
      isModern: this.#isModern,
      onQuestion,
      onRefused,
      onChanged: (list) => {
        if (list === "tools") this.#announced = this.#look(true);
        else announce(list);
      },
      onClosed: () => {
        const link = linkOf();
        if (this.connection === link) this.#lose(link, link.classifyError("It closed the connection").fault);
      },
    };
  }

  /** Lists the tools, beginning after now. A server that cannot is lost, unless a call may be keeping it busy. */
  #look(isAnnounced = false): Promise<void> {
    if (this.#nextLook) return this.#nextLook;
    this.#nextLook = Promise.all([this.#starting, this.#lastLook]).then(async () => {
      this.#nextLook = undefined;
      const { connection: link } = this;
      const signal = AbortSignal.timeout(Math.min(PROBE_MS, this.#limits.call_seconds * 1000));
      try {
        const tools = await link?.list("tools", signal);
        if (tools && this.connection === link) this.parts.catalog.update(redactJson(tools, this.parts.maskOwn));
      } catch (error) {
        if (!link || (signal.aborted && this.#timers.size > 0 && !isAnnounced)) return;
        this.#lose(
          link,
          signal.aborted ? new ConnectionError("It has stopped answering.") : link.classifyError(error).fault,
        );
      }
    });
    this.#lastLook = this.#nextLook.then(() => sleep(BETWEEN_LOOKS_MS));
    return this.#nextLook;
  }

  #lose(link: UpstreamConnection | undefined, fault: ConnectionError): void {
    if (this.#state === "failed" || this.#state === "stopped" || (link && link !== this.#link)) return;
    if (this.#state === "running" && Date.now() - this.#startedAt > BACK_OFF_MS.steady) this.#failures = 0;
    this.#fault = this.#worded(link, fault) + (this.isStarting ? this.parts.startAdvice() : "");
    this.#state = "failed";
    this.#drop();
    const ms = Math.min(BACK_OFF_MS.first * 2 ** this.#failures++, BACK_OFF_MS.most);
    const timer = setTimeout(() => {
      this.#starting = this.#start();
    }, ms);
    this.#restart = { at: Date.now() + ms, timer };
    this.parts.catalog.recordError(this.#fault);
    this.parts.onEnded(this.#fault);
  }

  #drop(): void {
    const link = this.#link;
    this.#link = undefined;
    const closed = link?.close().catch(() => undefined);
    if (!closed) return;
    this.#closing.add(closed);
    void closed.then(() => this.#closing.delete(closed));
  }

  #worded(link: UpstreamConnection | undefined, { message, isTooLarge }: ConnectionError): string {
    const { mask } = this.parts;
    return ellipsize(mask(message), MAX_FAULT_CHARS) + ((!isTooLarge && link?.strayOutput(mask)) || "");
  }

  #unavailable(): GateError {
    const ms = this.#restart && Math.max(this.#restart.at - Date.now(), 0);
    const again = ms === undefined ? "Call again." : `It is started again in ${Math.ceil(ms / 1000)} s.`;
    const text = {
      what: `Nothing was sent: the server "${this.parts.name}" is not running.`,
      why: this.#fault,
      next: `${again} The user can see its state with \`ptygate upstream list\`.`,
    };
    return new GateError("unavailable", text, ms);
  }

  #unanswered(link: UpstreamConnection, fault: ConnectionError): GateError {
    return new GateError(fault.isTooLarge ? "limit_reached" : "unavailable", {
      what: `There is no result from the server "${this.parts.name}".`,
      why: this.#worded(link, fault),
      next: `The call may have taken effect, and was not repeated. ${fault.isTooLarge ? "Ask for less at a time." : "Check before you repeat it."}`,
    });
  }
}
