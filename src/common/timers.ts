import { setTimeout as sleep } from "node:timers/promises";

export const DAY_MS = 86_400_000;

/** The longest delay that a Node timer takes. A longer one fires at once. */
export const MAX_TIMER_MS: number = 2 ** 31 - 1;

/** Waits up to `ms` for `work`, which is not cancelled if it takes longer. */
export const waitAtMost = (ms: number, work: Promise<unknown>): Promise<unknown> =>
  Promise.race([work, sleep(Math.max(ms, 0), undefined, { ref: false })]);

/** `Promise.withResolvers`, which Node 20 lacks. */
export function deferred<Value = void>(): { promise: Promise<Value>; resolve(value: Value | Promise<Value>): void } {
  let resolve!: (value: Value | Promise<Value>) => void;
  const promise = new Promise<Value>((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}
