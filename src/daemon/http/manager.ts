import { GateError, messageOf } from "../../common/errors.js";
import { closeTerminals, closeTerminalsOfEndedTokens } from "../close-terminals.js";
import type { DaemonContext } from "../context.js";
import { type ListenConfig, listenConfigOf } from "./listen-config.js";
import type { HttpRouter } from "./router.js";
import type { HttpServer } from "./server.js";

export interface HttpStatus {
  /** The URL of `/mcp`, while it is served. */
  readonly url?: string;
  /** Why the settings are not in force. */
  readonly fault?: string;
}

/** Starts, moves and stops the HTTP server as the settings change. Its code is loaded only once it is enabled. */
export class HttpManager {
  error: GateError | undefined;
  #router: HttpRouter | undefined;
  #server: HttpServer | undefined;
  #isClosed = false;

  constructor(private readonly context: DaemonContext) {}

  /** Also true while listening fails, since the next attempt may succeed. */
  get isEnabled(): boolean {
    return this.#server !== undefined || this.error !== undefined;
  }

  status(): HttpStatus | undefined {
    if (!this.isEnabled) return undefined;
    const origin = this.#server && new URL(this.context.settings().http.url ?? this.#server.origin).origin;
    return { url: origin && `${origin}/mcp`, fault: this.error?.message };
  }

  /** Applies the current settings and certificate. Never rejects: after an invalid edit the last valid server stays. */
  async applySettings(): Promise<void> {
    try {
      await this.#applyConfig(listenConfigOf(this.context.settings().http));
      this.#setError(undefined);
    } catch (error) {
      this.#setError(error);
    }
  }

  /** Ends the agents and terminals whose token has ended, and the agents that have been idle too long. */
  sweep(): Promise<void> {
    this.#router?.sweep();
    return closeTerminalsOfEndedTokens(this.context.gateway, this.context.authenticator.people);
  }

  /** Ends a subject's requests and closes its terminals. */
  disconnect(subject: string, cause: string): Promise<void> {
    const { gateway } = this.context;
    this.#router?.agents.disconnect(subject);
    return closeTerminals(gateway, gateway.terminals.ownedBy(subject), cause);
  }

  close(): void {
    this.#isClosed = true;
    this.#router?.close();
    this.#server?.close();
  }

  async #applyConfig(config: ListenConfig | undefined): Promise<void> {
    if (this.#isClosed) return;
    if (config && this.#server?.listensAt(config)) return this.#server.renewCertificate(config);
    if (!config) return this.#closeServer();
    const [{ HttpServer }, { HttpRouter }] = await Promise.all([import("./server.js"), import("./router.js")]);
    this.#router ??= new HttpRouter(this.context);
    const server = new HttpServer(config, this.#router, this.context.logger);
    await server.listen(this.#server);
    this.#closeServer();
    this.#server = server;
    this.context.logger.info({ url: `${server.origin}/mcp` }, "serving MCP over HTTP");
  }

  #closeServer(): void {
    this.#server?.close();
    this.#server = undefined;
  }

  #setError(error: unknown): void {
    const isKnown = error === undefined || error instanceof GateError;
    const gateError = isKnown ? error : new GateError("internal", { what: messageOf(error), next: "" });
    if (gateError && gateError.message !== this.error?.message) {
      this.context.logger.error({ fault: gateError.message }, "the settings under [http] are not in force");
    }
    this.error = gateError;
  }
}
