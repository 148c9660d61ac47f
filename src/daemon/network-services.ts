import type { HttpContext } from "./context.js";
import { HttpManager } from "./http/manager.js";
import { SharedLimits } from "./shared-limits.js";

/** How soon an edit of the settings holds, and how long a stream or a terminal can outlive its token's expiry. */
const CHECK_INTERVAL_MS = 1000;

/** The daemon's side towards other hosts, kept as the settings have it. */
export class NetworkServices {
  readonly http: HttpManager;
  readonly limits: SharedLimits;
  #following: Promise<void> | undefined;
  #timer: NodeJS.Timeout | undefined;

  /** `onWanted` hears when `http.isWanted` has changed. */
  constructor(
    private readonly context: Omit<HttpContext, "sharedLimits">,
    private readonly onHttpToggled: () => void,
  ) {
    this.limits = new SharedLimits(
      context.gateway.rateLimiter,
      (event) => context.audit.tryAppend(event),
      context.logger,
    );
    this.http = new HttpManager({ ...context, sharedLimits: this.limits });
  }

  start(): Promise<void> {
    const look = (): void => {
      void this.applySettings();
      void this.http.sweep();
    };
    this.#timer = setInterval(look, CHECK_INTERVAL_MS).unref();
    return this.applySettings();
  }

  /** Takes up the settings as they are now. */
  applySettings(): Promise<void> {
    this.#following ??= this.#follow().finally(() => {
      this.#following = undefined;
    });
    return this.#following;
  }

  close(): void {
    clearInterval(this.#timer);
    this.http.close();
    this.limits.close();
  }

  async #follow(): Promise<void> {
    const wasWanted = this.http.isEnabled;
    await this.limits.applySettings(this.context.settings().limits.redis);
    await this.http.applySettings();
    if (this.http.isEnabled !== wasWanted) this.onHttpToggled();
  }
}
