import { asService } from "../common/acting.js";
import type { PersonalDesk, PersonalView } from "../gateway/personal-desk.js";
import type { ConsoleHost } from "./host.js";
import type { RequestEvent } from "./protocol.js";
import { type WithRights, withRights } from "./rights.js";

const LAST_LINES = 8;

export type ShownRequest = WithRights<PersonalView> & {
  /** Of its terminal, redacted. */
  readonly last_lines?: string;
};

type Listener = (event: RequestEvent) => void;

/** Counting what a request would lose takes time, so each is looked at once for all of a person's pages, and none waits for another. */
class RequestFeed {
  readonly listeners = new Set<Listener>();
  readonly #views = new Map<string, Promise<ShownRequest | undefined>>();
  #ids: readonly string[] = [];

  constructor(
    private readonly desk: PersonalDesk,
    private readonly logger: ConsoleHost["logger"],
  ) {
    this.update();
  }

  add(listener: Listener): void {
    this.listeners.add(listener);
    listener({ event: "waiting", ids: this.#ids });
    for (const id of this.#views.keys()) this.#show(id, [listener]);
  }

  /** Says nothing unless something of this person's has changed. */
  update(changed?: string): void {
    const ids = this.desk.pendingIds();
    for (const id of this.#views.keys()) if (id === changed || !ids.includes(id)) this.#views.delete(id);
    if (ids.join() !== this.#ids.join()) for (const listener of this.listeners) listener({ event: "waiting", ids });
    this.#ids = ids;
    for (const id of ids.filter((other) => !this.#views.has(other))) {
      this.#views.set(id, this.#look(id));
      this.#show(id, [...this.listeners]);
    }
  }

  #show(id: string, listeners: readonly Listener[]): void {
    const view = this.#views.get(id);
    void view?.then((request) => {
      if (!request || this.#views.get(id) !== view) return;
      for (const listener of listeners) listener({ event: "request", request });
    });
  }

  async #look(id: string): Promise<ShownRequest | undefined> {
    const { desk, logger } = this;
    try {
      const view = withRights(desk.person, await desk.view(id));
      if (!view.terminal || view.secret) return view;
      const lastLines = async (terminal: string): Promise<string> => desk.terminals.lastLines(terminal, LAST_LINES);
      return { ...view, last_lines: await lastLines(view.terminal).catch(() => undefined) };
    } catch (error) {
      logger.warn({ err: error, id }, "a request cannot be shown");
      return undefined;
    }
  }
}

/** One feed for each person who has a page open. */
export class RequestFeeds {
  readonly #feeds = new Map<string, RequestFeed>();

  constructor(private readonly host: ConsoleHost) {
    const update = (changed?: string): void => {
      for (const feed of this.#feeds.values()) feed.update(changed);
    };
    host.desk.onChange(() => asService(() => queueMicrotask(update)));
    host.desk.onJustified((id) => asService(() => update(id)));
  }

  /** Returns the function that ends the calls. */
  subscribe(desk: PersonalDesk, listener: Listener): () => void {
    const key = JSON.stringify(desk.person);
    const feed = this.#feeds.get(key) ?? new RequestFeed(desk, this.host.logger);
    this.#feeds.set(key, feed);
    feed.add(listener);
    return () => {
      feed.listeners.delete(listener);
      if (feed.listeners.size === 0) this.#feeds.delete(key);
    };
  }
}
