/** Gives `work` a signal that aborts with `signal`, or after `limitMs`. Node 20's `AbortSignal.any` loses timeouts. */
export async function withTimeout<T>(
  signal: AbortSignal,
  limitMs: number,
  work: (limited: AbortSignal) => Promise<T>,
): Promise<T> {
  signal.throwIfAborted();
  const limited = new AbortController();
  const abort = (): void => limited.abort();
  const timer = setTimeout(abort, limitMs);
  signal.addEventListener("abort", abort);
  try {
    return await work(limited.signal);
  } catch (error) {
    if (!limited.signal.aborted || signal.aborted) throw error;
    throw new Error(`no answer came in ${limitMs / 1000} seconds. The user may have to unlock or confirm the key.`);
  } finally {
    clearTimeout(timer);
    signal.removeEventListener("abort", abort);
  }
}
