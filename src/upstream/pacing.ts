// A server decides how often it speaks, and must not decide how much the daemon writes.

/** Returns a test that passes `most` times in each period. */
export function rateWindow(most: number, periodMs: number): () => boolean {
  let [since, used] = [performance.now(), 0];
  return () => {
    if (performance.now() - since >= periodMs) [since, used] = [performance.now(), 0];
    return used++ < most;
  };
}

/** Tells of each key once for all its mentions within `ms`. */
export function debounceByKey<Key>(tell: (key: Key) => void, ms: number): (key: Key) => void {
  const due = new Set<Key>();
  return (key) => {
    if (!due.has(key)) setTimeout(() => due.delete(key) && tell(key), ms).unref();
    due.add(key);
  };
}
