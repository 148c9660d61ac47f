import { GateError, messageOf } from "../../common/errors.js";
import { closeTerminals, closeTerminalsOfEndedTokens } from "../close-terminals.js";
import type { HttpContext } from "../context.js";
import { type ListenConfig, listenConfigOf } from "./listen-config.js";
import type { HttpRouter } from "./router.js";
import type { HttpServer } from "./server.js";

export interface HttpStatus {
  /** Of `/mcp`, while it is served. */
  readonly url?: string;
  /** Why the settings are not in force. */
  readonly fault?: string;
}

/** Keeps MCP over HTTP as the settings have it. Until they ask for it, none of that is loaded. */
export class HttpManager {
  error: GateError | undefined;
  #site: HttpRouter | undefined;
  #port: HttpServer | undefined;
  #isClosed = false;

  constructor(private readonly context: HttpContext) {}

  /** Also while it fails, since the next try may not. */
  get isEnabled(): boolean {
    return this.#port !== undefined || this.error !== undefined;
  }

  status(): HttpStatus | undefined {
    if (!this.isEnabled) return undefined;
    const origin = this.#port && new URL(this.context.settings().http.url ?? this.#port.origin).origin;
    return { url: origin && `${origin}/mcp`, fault: this.error?.message };
  }

  /** Takes up the settings and the certificate as they are now. It never rejects, and a bad edit leaves the last good. */
  async applySettings(): Promise<void> {
    try {
      await this.#serveAs(listenConfigOf(this.context.settings().http));
      this.#report(undefined);
    } catch (error) {
      this.#report(error);
    }
  }

  /** Ends what has outlived its token, or has been idle too long. */
  sweep(): Promise<void> {
    this.#site?.sweep();
    return closeTerminalsOfEndedTokens(this.context.gateway, this.context.authenticator.people);
  }

  /** Ends all that a subject has under way. */
  disconnect(subject: string, cause: string): Promise<void> {
    const { gateway } = this.context;
    this.#site?.agents.disconnect(subject);
    return closeTerminals(gateway, gateway.terminals.ownedBy(subject), cause);
  }

  close(): void {
    this.#isClosed = true;
    this.#site?.close();
    this.#port?.close();
  }

  async #serveAs(plan: ListenConfig | undefined): Promise<void> {
    if (this.#isClosed) return;
    if (plan && this.#port?.listensAt(plan)) return this.#port.renewCertificate(plan);
    if (!plan) return this.#leave();
    const [{ HttpServer }, { HttpRouter }] = await Promise.all([import("./server.js"), import("./router.js")]);
    this.#site ??= new HttpRouter(this.context);
    const port = new HttpServer(plan, this.#site, this.context.logger);
    await port.listen(this.#port);
    this.#leave();
    this.#port = port;
    this.context.logger.info({ url: `${port.origin}/mcp` }, "serving MCP over HTTP");
  }

  #leave(): void {
    this.#port?.close();
    this.#port = undefined;
  }

  #report(error: unknown): void {
    const isKnown = error === undefined || error instanceof GateError;
    const fault = isKnown ? error : new GateError("internal", { what: messageOf(error), next: "" });
    if (fault && fault.message !== this.error?.message) {
      this.context.logger.error({ fault: fault.message }, "the settings under [http] are not in force");
    }
    this.error = fault;
  }
}
