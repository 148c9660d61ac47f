import type { HttpHost } from "./http-host.js";
import { HttpListener } from "./http-listener.js";
import { SharedLimits } from "./shared-limits.js";

/** How soon an edit of the settings holds, and how long a stream or a terminal can outlive its token's expiry. */
const LOOK_EVERY_MS = 1000;

/** The daemon's side towards other hosts, kept as the settings have it. */
export class Network {
  readonly http: HttpListener;
  readonly limits: SharedLimits;
  #following: Promise<void> | undefined;
  #timer: NodeJS.Timeout | undefined;

  /** `onWanted` hears when `http.isWanted` has changed. */
  constructor(
    private readonly host: Omit<HttpHost, "sharedLimits">,
    private readonly onWanted: () => void,
  ) {
    this.limits = new SharedLimits(host.gateway.rates, (event) => host.audit.tryAppend(event), host.logger);
    this.http = new HttpListener({ ...host, sharedLimits: this.limits });
  }

  start(): Promise<void> {
    const look = (): void => {
      void this.follow();
      void this.http.sweep();
    };
    this.#timer = setInterval(look, LOOK_EVERY_MS).unref();
    return this.follow();
  }

  /** Takes up the settings as they are now. */
  follow(): Promise<void> {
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
    const wasWanted = this.http.isWanted;
    await this.limits.follow(this.host.settings().limits.redis);
    await this.http.follow();
    if (this.http.isWanted !== wasWanted) this.onWanted();
  }
}
