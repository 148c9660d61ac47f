import type { ApprovalView } from "../approval/view.js";
import type { ConsoleHost } from "./host.js";
import type { RequestEvent } from "./protocol.js";

const LAST_LINES = 8;

export interface ShownRequest extends ApprovalView {
  /** Of its terminal, redacted. */
  readonly last_lines?: string;
}

type Listener = (event: RequestEvent) => void;

/** Counting what a request would lose takes time, so each is looked at once for all pages, and none waits for another. */
export class RequestFeed {
  readonly #listeners = new Set<Listener>();
  readonly #views = new Map<string, Promise<ShownRequest | undefined>>();

  constructor(private readonly host: ConsoleHost) {
    host.desk.onChange(() => queueMicrotask(() => this.#update()));
    host.desk.onJustified((id) => {
      this.#views.delete(id);
      this.#update();
    });
  }

  /** Returns the function that ends the calls. */
  subscribe(listener: Listener): () => void {
    // What was counted for a page that has gone may be minutes old.
    if (this.#listeners.size === 0) this.#views.clear();
    for (const id of this.#views.keys()) this.#show(id, [listener]);
    this.#listeners.add(listener);
    this.#update();
    return () => void this.#listeners.delete(listener);
  }

  #update(): void {
    const ids = this.host.desk.pendingIds();
    for (const id of this.#views.keys()) if (!ids.includes(id)) this.#views.delete(id);
    if (this.#listeners.size === 0) return;
    for (const listener of this.#listeners) listener({ event: "waiting", ids });
    for (const id of ids.filter((other) => !this.#views.has(other))) {
      this.#views.set(id, this.#look(id));
      this.#show(id, [...this.#listeners]);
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
    const { desk, logger } = this.host;
    try {
      const view = await desk.view(id);
      if (!view.terminal || view.secret) return view;
      const lastLines = async (terminal: string): Promise<string> => desk.terminals.lastLines(terminal, LAST_LINES);
      return { ...view, last_lines: await lastLines(view.terminal).catch(() => undefined) };
    } catch (error) {
      logger.warn({ err: error, id }, "a request cannot be shown");
      return undefined;
    }
  }
}
