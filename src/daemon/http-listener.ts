import { GateError, messageOf } from "../common/errors.js";
import { closeTerminals, closeTerminalsOfEndedTokens } from "./dismissal.js";
import type { HttpHost } from "./http-host.js";
import { type HttpPlan, planOf } from "./http-plan.js";
import type { HttpPort } from "./http-port.js";
import type { HttpSite } from "./http-site.js";

export interface HttpStatus {
  /** Of `/mcp`, while it is served. */
  readonly url?: string;
  /** Why the settings are not in force. */
  readonly fault?: string;
}

/** Keeps MCP over HTTP as the settings have it. Until they ask for it, none of that is loaded. */
export class HttpListener {
  fault: GateError | undefined;
  #site: HttpSite | undefined;
  #port: HttpPort | undefined;
  #isClosed = false;

  constructor(private readonly host: HttpHost) {}

  /** Also while it fails, since the next try may not. */
  get isWanted(): boolean {
    return this.#port !== undefined || this.fault !== undefined;
  }

  status(): HttpStatus | undefined {
    if (!this.isWanted) return undefined;
    const origin = this.#port && new URL(this.host.settings().http.url ?? this.#port.origin).origin;
    return { url: origin && `${origin}/mcp`, fault: this.fault?.message };
  }

  /** Takes up the settings and the certificate as they are now. It never rejects, and a bad edit leaves the last good. */
  async follow(): Promise<void> {
    try {
      await this.#serveAs(planOf(this.host.settings().http));
      this.#report(undefined);
    } catch (error) {
      this.#report(error);
    }
  }

  /** Ends what has outlived its token, or has been idle too long. */
  sweep(): Promise<void> {
    this.#site?.sweep();
    return closeTerminalsOfEndedTokens(this.host.gateway, this.host.admission.people);
  }

  /** Ends all that a subject has under way. */
  dismiss(subject: string, cause: string): Promise<void> {
    const { gateway } = this.host;
    this.#site?.agents.dismiss(subject);
    return closeTerminals(gateway, gateway.terminals.of(subject), cause);
  }

  close(): void {
    this.#isClosed = true;
    this.#site?.close();
    this.#port?.close();
  }

  async #serveAs(plan: HttpPlan | undefined): Promise<void> {
    if (this.#isClosed) return;
    if (plan && this.#port?.isAt(plan)) return this.#port.renew(plan);
    if (!plan) return this.#leave();
    const [{ HttpPort }, { HttpSite }] = await Promise.all([import("./http-port.js"), import("./http-site.js")]);
    this.#site ??= new HttpSite(this.host);
    const port = new HttpPort(plan, this.#site, this.host.logger);
    await port.listen(this.#port);
    this.#leave();
    this.#port = port;
    this.host.logger.info({ url: `${port.origin}/mcp` }, "serving MCP over HTTP");
  }

  #leave(): void {
    this.#port?.close();
    this.#port = undefined;
  }

  #report(error: unknown): void {
    const isKnown = error === undefined || error instanceof GateError;
    const fault = isKnown ? error : new GateError("internal", { what: messageOf(error), next: "" });
    if (fault && fault.message !== this.fault?.message) {
      this.host.logger.error({ fault: fault.message }, "the settings under [http] are not in force");
    }
    this.fault = fault;
  }
}
