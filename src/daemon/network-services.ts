import type { DaemonContext } from "./context.js";
import { HttpManager } from "./http/manager.js";

/** How soon a settings change takes effect, and how long a stream or a terminal can outlive its token's expiry. */
const CHECK_INTERVAL_MS = 1000;

/** Keeps the HTTP server and the Redis connection in line with the settings. */
export class NetworkServices {
  readonly http: HttpManager;
  #applying: Promise<void> | undefined;
  #timer: NodeJS.Timeout | undefined;

  /** `onHttpToggled` is called when `http.isEnabled` has changed. */
  constructor(
    private readonly context: DaemonContext,
    private readonly onHttpToggled: () => void,
  ) {
    this.http = new HttpManager(context);
  }

  start(): Promise<void> {
    const check = (): void => {
      void this.applySettings();
      void this.http.sweep();
    };
    this.#timer = setInterval(check, CHECK_INTERVAL_MS).unref();
    return this.applySettings();
  }

  /** Concurrent calls share one run. */
  applySettings(): Promise<void> {
    this.#applying ??= this.#apply().finally(() => {
      this.#applying = undefined;
    });
    return this.#applying;
  }

  close(): void {
    clearInterval(this.#timer);
    this.http.close();
    this.context.sharedLimits.close();
  }

  async #apply(): Promise<void> {
    const wasEnabled = this.http.isEnabled;
    await this.context.sharedLimits.applySettings(this.context.settings().limits.redis);
    await this.http.applySettings();
    if (this.http.isEnabled !== wasEnabled) this.onHttpToggled();
  }
}
