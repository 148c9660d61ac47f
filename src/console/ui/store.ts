import { useCallback, useEffect, useLayoutEffect, useReducer, useState } from "preact/hooks";
import { messageOf } from "../../common/errors.js";

/** A value that components can follow. */
export class Store<T> {
  readonly #listeners = new Set<() => void>();

  constructor(public value: T) {}

  set(value: T): void {
    this.value = value;
    for (const listener of this.#listeners) listener();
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

/** Runs `load` when it changes, and drops an answer that a later one has overtaken. */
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

/** What a button does, with its failure kept for showing. */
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
