import { runAsRoot } from "../common/impersonation.js";
import type { AuthorizedOperatorApi, OperatorApprovalView } from "../gateway/human/authorized-operator-api.js";
import type { ConsoleContext } from "./context.js";
import type { RequestEvent } from "./protocol.js";
import { type WithRights, withRights } from "./rights.js";

const LAST_LINES = 8;

export type ShownRequest = WithRights<OperatorApprovalView> & {
  /** Of its terminal, redacted. */
  readonly last_lines?: string;
};

type Listener = (event: RequestEvent) => void;

/** Counting what a request would lose takes time, so each is followed once for all of a person's pages, and none waits for another. */
class RequestFeed {
  readonly listeners = new Set<Listener>();
  readonly #shown = new Map<string, ShownRequest>();
  readonly #following = new Map<string, AbortController>();
  #ids: readonly string[] = [];

  constructor(
    private readonly desk: AuthorizedOperatorApi,
    private readonly logger: ConsoleContext["logger"],
  ) {
    this.update();
  }

  add(listener: Listener): void {
    this.listeners.add(listener);
    listener({ event: "waiting", ids: this.#ids });
    for (const id of this.#ids) {
      const request = this.#shown.get(id);
      if (request) listener({ event: "request", request });
    }
  }

  /** Says nothing unless something of this person's has changed. */
  update(changed?: string): void {
    const ids = this.desk.pendingIds();
    for (const id of this.#following.keys()) if (id === changed || !ids.includes(id)) this.#drop(id);
    if (ids.join() !== this.#ids.join()) for (const listener of this.listeners) listener({ event: "waiting", ids });
    this.#ids = ids;
    for (const id of ids.filter((other) => !this.#following.has(other))) {
      const stop = new AbortController();
      this.#following.set(id, stop);
      this.#follow(id, stop.signal).catch((error) => {
        if (!stop.signal.aborted) this.logger.warn({ err: error, id }, "a request cannot be shown");
      });
    }
  }

  close(): void {
    for (const id of this.#following.keys()) this.#drop(id);
  }

  #drop(id: string): void {
    this.#following.get(id)?.abort();
    this.#following.delete(id);
    this.#shown.delete(id);
  }

  async #follow(id: string, signal: AbortSignal): Promise<void> {
    let view: OperatorApprovalView | undefined = await this.desk.view(id);
    while (view) {
      const request = await this.#withContext(view);
      if (signal.aborted) return;
      this.#shown.set(id, request);
      for (const listener of this.listeners) listener({ event: "request", request });
      view = view.loss_serial === undefined ? undefined : await this.desk.nextView(id, view.loss_serial, signal);
    }
  }

  async #withContext(given: OperatorApprovalView): Promise<ShownRequest> {
    const { desk } = this;
    const view = withRights(desk.person, given);
    if (!view.terminal || view.secret) return view;
    const lastLines = async (terminal: string): Promise<string> => desk.terminals.lastLines(terminal, LAST_LINES);
    return { ...view, last_lines: await lastLines(view.terminal).catch(() => undefined) };
  }
}

/** One feed for each person who has a page open. */
export class RequestFeeds {
  readonly #feeds = new Map<string, RequestFeed>();

  constructor(private readonly context: ConsoleContext) {
    const update = (changed?: string): void => {
      for (const feed of this.#feeds.values()) feed.update(changed);
    };
    context.desk.onChange(() => runAsRoot(() => queueMicrotask(update)));
    context.desk.onJustified((id) => runAsRoot(() => update(id)));
  }

  /** Returns the function that ends the calls. */
  subscribe(desk: AuthorizedOperatorApi, listener: Listener): () => void {
    const key = JSON.stringify(desk.person);
    const feed = this.#feeds.get(key) ?? new RequestFeed(desk, this.context.logger);
    this.#feeds.set(key, feed);
    feed.add(listener);
    return () => {
      feed.listeners.delete(listener);
      if (feed.listeners.size > 0) return;
      feed.close();
      this.#feeds.delete(key);
    };
  }
}
