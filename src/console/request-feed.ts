import { runAsRoot } from "../common/impersonation.js";
import type { AuthorizedOperatorApi, OperatorApprovalView } from "../gateway/human/authorized-operator-api.js";
import type { ConsoleContext } from "./context.js";
import { type WithRights, withRights } from "./rights.js";

const LAST_LINES = 8;

export type ShownRequest = WithRights<OperatorApprovalView> & {
  /** The last lines of the request's terminal, redacted. */
  readonly last_lines?: string;
};

export type RequestEvent =
  | { readonly event: "waiting"; readonly ids: readonly string[] }
  | { readonly event: "request"; readonly request: ShownRequest };

type Listener = (event: RequestEvent) => void;

/**
 * The pending requests that one person may see. Computing a request's loss is slow, so each request is followed once
 * for all of the person's pages, independently of the others.
 */
class RequestFeed {
  readonly listeners = new Set<Listener>();
  readonly #shown = new Map<string, ShownRequest>();
  readonly #following = new Map<string, AbortController>();
  #ids: readonly string[] = [];

  constructor(
    private readonly operator: AuthorizedOperatorApi,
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

  /** Emits nothing unless one of this person's requests has changed. */
  update(changed?: string): void {
    const ids = this.operator.pendingIds();
    for (const id of this.#following.keys()) if (id === changed || !ids.includes(id)) this.#unfollow(id);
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
    for (const id of this.#following.keys()) this.#unfollow(id);
  }

  #unfollow(id: string): void {
    this.#following.get(id)?.abort();
    this.#following.delete(id);
    this.#shown.delete(id);
  }

  async #follow(id: string, signal: AbortSignal): Promise<void> {
    let view: OperatorApprovalView | undefined = await this.operator.view(id);
    while (view) {
      const request = await this.#withLastLines(view);
      if (signal.aborted) return;
      this.#shown.set(id, request);
      for (const listener of this.listeners) listener({ event: "request", request });
      view = view.loss_serial === undefined ? undefined : await this.operator.nextView(id, view.loss_serial, signal);
    }
  }

  async #withLastLines(given: OperatorApprovalView): Promise<ShownRequest> {
    const { operator } = this;
    const view = withRights(operator.person, given);
    if (!view.terminal || view.secret) return view;
    const lastLines = async (terminal: string): Promise<string> => operator.terminals.lastLines(terminal, LAST_LINES);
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
    context.operatorApi.onChange(() => runAsRoot(() => queueMicrotask(update)));
    context.operatorApi.onJustified((id) => runAsRoot(() => update(id)));
  }

  /** Returns the function that unsubscribes. */
  subscribe(operator: AuthorizedOperatorApi, listener: Listener): () => void {
    const key = JSON.stringify(operator.person);
    const feed = this.#feeds.get(key) ?? new RequestFeed(operator, this.context.logger);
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
