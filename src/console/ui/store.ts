import { useCallback, useEffect, useLayoutEffect, useReducer, useState } from "preact/hooks";
import { messageOf } from "../../common/errors.js";

/** An observable value that components can subscribe to. */
export class Store<T> {
  readonly #listeners = new Set<() => void>();

  constructor(public value: T) {}

  set(value: T): void {
    this.value = value;
    for (const listener of this.#listeners) listener();
  }

  update(change: Partial<T>): void {
    this.set({ ...this.value, ...change });
  }

  subscribe(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }
}

export function useStore<T>(store: Store<T>): T {
  const [, redraw] = useReducer<number, void>((count) => count + 1, 0);
  useLayoutEffect(() => store.subscribe(redraw), [store]);
  return store.value;
}

export interface Loading<T> {
  readonly value?: T;
  readonly error?: string;
}

/** Runs `load` whenever it changes, and ignores the result of a superseded run. */
export function useLoaded<T>(load: ((signal: AbortSignal) => Promise<T>) | undefined): Loading<T> {
  const [state, setState] = useState<Loading<T>>({});
  useEffect(() => {
    if (!load) return;
    const ended = new AbortController();
    load(ended.signal).then(
      (value) => ended.signal.aborted || setState({ value }),
      (error) => ended.signal.aborted || setState({ error: messageOf(error) }),
    );
    return () => ended.abort();
  }, [load]);
  return state;
}

export interface Action {
  readonly isBusy: boolean;
  readonly error?: string;
  run(work: () => Promise<unknown>): void;
}

/** The state of a button's async action: whether it is running, and its last error. */
export function useAction(): Action {
  const [state, setState] = useState<Omit<Action, "run">>({ isBusy: false });
  const run = useCallback((work: () => Promise<unknown>) => {
    setState({ isBusy: true });
    work().then(
      () => setState({ isBusy: false }),
      (error) => setState({ isBusy: false, error: messageOf(error) }),
    );
  }, []);
  return { ...state, run };
}
