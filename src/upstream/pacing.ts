// A server decides how often it sends messages, but must not decide how much the daemon writes.

/** Returns a test that passes `max` times in each period. */
export function rateWindow(max: number, periodMs: number): () => boolean {
  let [since, used] = [performance.now(), 0];
  return () => {
    if (performance.now() - since >= periodMs) [since, used] = [performance.now(), 0];
    return used++ < max;
  };
}

/** Notifies once for all calls with the same key within `ms`. */
export function debounceByKey<Key>(notify: (key: Key) => void, ms: number): (key: Key) => void {
  const due = new Set<Key>();
  return (key) => {
    if (!due.has(key)) setTimeout(() => due.delete(key) && notify(key), ms).unref();
    due.add(key);
  };
}
