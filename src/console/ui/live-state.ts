// The state that the daemon pushes to the page.
import { useEffect, useState } from "preact/hooks";
import { messageOf } from "../../common/errors.js";
import type { Problem } from "../../common/problem.js";
import type { FreezeState } from "../../gateway/freezer.js";
import type { ShownTerminal } from "../protocol.js";
import type { ShownRequest } from "../request-feed.js";
import { daemon } from "./daemon-connection.js";
import { Store, useStore } from "./store.js";

export interface Card {
  readonly request: ShownRequest;
  /** When the request stopped waiting. The card stays for a while, so that those below it do not move. */
  readonly closedAt?: number;
}

export const waitingIds = new Store<readonly string[] | undefined>(undefined);
/** In the order in which they reached this page: a new one goes below all that are shown. */
export const cards = new Store<readonly Card[]>([]);
export const terminals = new Store<readonly ShownTerminal[] | undefined>(undefined);
export const frozen = new Store<FreezeState | undefined>(undefined);
export const problems = new Store<readonly Problem[]>([]);

export const now = new Store(Date.now());
setInterval(() => now.set(Date.now() + daemon.skewMs), 1000);

function show(request: ShownRequest): void {
  const { id, justification, approved_by, cannot_approve, loss, loss_serial } = request;
  if (!waitingIds.value?.includes(id)) return;
  const isShown = cards.value.some((card) => card.request.id === id);
  // Only these may change, and they have boxes of fixed size.
  const updated = (card: Card): Card =>
    card.request.id === id
      ? { request: { ...card.request, justification, approved_by, cannot_approve, loss, loss_serial } }
      : card;
  cards.set(isShown ? cards.value.map(updated) : [...cards.value, { request }]);
}

// After a change of roles, this person may no longer be allowed to see what was shown.
daemon.user.subscribe(() => {
  cards.set([]);
  waitingIds.set(undefined);
  terminals.set(undefined);
});

daemon.listen((message) => {
  if (message instanceof Uint8Array) return;
  if (message.event === "terminals") terminals.set(message.terminals);
  if (message.event === "frozen") frozen.set(message.frozen);
  if (message.event === "problems") problems.set(message.problems);
  if (message.event === "request") show(message.request);
  if (message.event !== "waiting") return;
  waitingIds.set(message.ids);
  cards.set(
    cards.value.map((card) => (message.ids.includes(card.request.id) ? card : { closedAt: Date.now(), ...card })),
  );
});

export const useIsLive = (): boolean => useStore(daemon.state) === "live";

/** Someone who runs no agent can see records only with the audit right. */
export function useHasRecords(): boolean {
  const { roles, rights } = useStore(daemon.user);
  return roles.includes("agent") || rights.includes("audit");
}

type QueryState<T> = { readonly value?: T; readonly error?: string };

/** Queries the daemon when `inputs` change, and again after a reconnect. The result of a superseded query is ignored. */
export function useDaemonQuery<T>(load: (signal: AbortSignal) => Promise<T>, inputs: unknown[]): QueryState<T> {
  const isLive = useIsLive();
  const [state, setState] = useState<QueryState<T>>({});
  useEffect(() => {
    if (!isLive) return;
    const superseded = new AbortController();
    load(superseded.signal).then(
      (value) => superseded.signal.aborted || setState({ value }),
      (error) => superseded.signal.aborted || setState({ error: messageOf(error) }),
    );
    return () => superseded.abort();
  }, [isLive, ...inputs]);
  return state;
}
