import { MAX_TIMER_MS } from "../../common/timers.js";
import type { WaitOptions } from "../terminal-types.js";
import type { ForegroundPoller } from "./foreground-poller.js";

interface WaitGoal {
  /** What the call waits for has ended. */
  over(): boolean;
  /** The terminal is in a state that the caller can act on. */
  definite(): boolean;
  /** Searches the new output for the call's patterns. */
  search?(): Promise<string | undefined>;
}

/** A match is often a prompt or a last line, so the state that follows it is given a moment to show. */
const SETTLE_MS = 50;

/** The calls that wait on one terminal. */
export class Waiters {
  private readonly checks = new Set<(output: boolean) => void>();

  constructor(private readonly poller: ForegroundPoller) {}

  changed(output = false): void {
    for (const check of this.checks) check(output);
  }

  /** Resolves with what matched, if anything did. */
  async until({ waitMs, quietMs, signal }: WaitOptions, goal: WaitGoal): Promise<string | undefined> {
    let matched = goal.search && (await goal.search());
    if (waitMs <= 0 || signal.aborted || goal.over()) return matched ?? goal.search?.();
    const release = this.poller.retain();
    const { checks } = this;
    await new Promise<void>((resolve, reject) => {
      let deadline = setTimeout(finish, Math.min(waitMs, matched === undefined ? MAX_TIMER_MS : SETTLE_MS));
      const quiet = quietMs === undefined ? undefined : setTimeout(finish, Math.min(quietMs, MAX_TIMER_MS));
      let searchDue = false;

      function finish(): void {
        if (!checks.delete(check)) return;
        clearTimeout(deadline);
        clearTimeout(quiet);
        signal.removeEventListener("abort", finish);
        release();
        resolve();
      }

      async function search(): Promise<void> {
        searchDue = false;
        const found = checks.has(check) ? await goal.search?.() : undefined;
        if (found === undefined || matched !== undefined) return;
        matched = found;
        clearTimeout(deadline);
        if (checks.has(check)) deadline = setTimeout(finish, goal.definite() ? 0 : SETTLE_MS);
      }

      function check(output: boolean): void {
        if (output) quiet?.refresh();
        const seeking = goal.search !== undefined && matched === undefined;
        if (goal.over() || (!seeking && (!quiet || matched !== undefined) && goal.definite())) finish();
        else if (seeking && output && !searchDue) {
          // One search serves all the chunks of a turn of the event loop.
          searchDue = true;
          setImmediate(() => search().catch(reject));
        }
      }

      checks.add(check);
      signal.addEventListener("abort", finish);
      check(false);
      if (goal.search) check(true);
    });
    return matched ?? goal.search?.();
  }
}
