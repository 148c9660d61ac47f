import type { IncomingMessage, ServerResponse } from "node:http";
import { isIP } from "node:net";
import { GateError } from "../../common/errors.js";
import { isLoopback } from "../../common/loopback.js";
import type { Bearer } from "../../identity/bearer.js";
import { forbiddenError, may, type RightName } from "../../identity/roles.js";
import type { Toolset } from "../../mcp/tool.js";
import { toolsetNamed } from "../../mcp/toolsets/toolset-named.js";
import type { DaemonContext } from "../context.js";
import { containsDialogAnswer, mayBeInTerminal } from "./dialog-guard.js";
import { HealthCheck } from "./health-check.js";
import type { ListenConfig } from "./listen-config.js";
import { HttpError, readJsonBody, sendJson } from "./messages.js";
import { Metrics } from "./metrics.js";
import { HttpRefusalLog } from "./refusal-log.js";
import { RemoteAgents } from "./remote-agents.js";

const METADATA_PATH = "/.well-known/oauth-protected-resource";

const ROUTES: ReadonlyMap<string, "mcp" | "metrics" | "healthz" | "metadata"> = new Map([
  ["/mcp", "mcp"],
  ["/mcp/", "mcp"],
  ["/metrics", "metrics"],
  ["/healthz", "healthz"],
  [METADATA_PATH, "metadata"],
  [`${METADATA_PATH}/mcp`, "metadata"],
] as const);

interface HttpExchange {
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  readonly config: ListenConfig;
  /** Called once the request has presented a valid token. */
  onAuthenticated(): void;
}

const addressOf = ({ socket }: IncomingMessage): string => socket.remoteAddress ?? "";
const retryAfter = (waitMs: number): { "Retry-After": number } => ({ "Retry-After": Math.ceil(waitMs / 1000) });

function assertMethod({ method = "" }: IncomingMessage, allowed: readonly string[]): void {
  if (allowed.includes(method)) return;
  throw new HttpError(405, "method_not_allowed", `Use ${allowed.join(" or ")}.`, { Allow: allowed.join(", ") });
}

function toolsetIn(query: string): Toolset {
  try {
    return toolsetNamed(new URLSearchParams(query).get("toolset") ?? undefined);
  } catch (error) {
    throw new HttpError(400, "invalid_request", (error as GateError).message.replace("--toolset", "?toolset="));
  }
}

/** The routes, and who may use each. */
export class HttpRouter {
  readonly agents: RemoteAgents;
  readonly #refusals: HttpRefusalLog;
  readonly #health: HealthCheck;
  readonly #metrics: Metrics;

  constructor(private readonly context: DaemonContext) {
    this.agents = new RemoteAgents(context);
    this.#refusals = new HttpRefusalLog((event) => context.audit.tryAppend(event));
    this.#health = new HealthCheck(context.audit, context.locations.audit);
    this.#metrics = new Metrics(context, this.#health);
    context.gateway.onAnswer = (tool, result, elapsedMs) => {
      if (result.code === "audit_failed") this.#health.noteFailedWrite();
      this.#metrics.countCall(tool, result, elapsedMs);
    };
  }

  sweep(): void {
    this.agents.sweep();
    this.#refusals.sweep();
  }

  close(): void {
    this.#refusals.flush();
  }

  /** Never rejects. */
  async serve(exchange: HttpExchange): Promise<void> {
    const { request, response } = exchange;
    const [path = "", query = ""] = (request.url ?? "").split("?");
    const route = ROUTES.get(path);
    response.once(
      "close",
      () => response.headersSent && this.#metrics.countResponse(route ?? "other", response.statusCode),
    );
    try {
      if (!route) throw new HttpError(404, "not_found", "There is no such route. MCP is at /mcp.");
      assertMethod(request, route === "mcp" ? ["POST", "GET", "DELETE"] : ["GET", "HEAD"]);
      if (route === "mcp") await this.#serveMcp(exchange, query);
      else if (route === "metrics") await this.#serveMetrics(exchange);
      else if (route === "metadata") sendJson(response, 200, this.#metadataAt(this.#checkedOrigin(exchange)));
      else if (this.#health.isHealthy) sendJson(response, 200, { status: "ok" });
      else sendJson(response, 503, { status: "unhealthy" });
    } catch (error) {
      if (response.destroyed) return;
      if (!(error instanceof HttpError)) this.context.logger.error({ err: error, route }, "a request over HTTP failed");
      const { status, code, message, headers } =
        error instanceof HttpError ? error : new HttpError(500, "server_error", "It failed inside ptygate.");
      if (response.headersSent) response.destroy();
      else sendJson(response, status, { error: code, error_description: message }, headers);
    }
  }

  async #serveMcp(exchange: HttpExchange, query: string): Promise<void> {
    const { request, response } = exchange;
    const bearer = await this.#authenticate(exchange, "run", `${this.#checkedOrigin(exchange)}${METADATA_PATH}/mcp`);
    const toolset = toolsetIn(query);
    const address = addressOf(request);
    const endpoint = await this.agents.endpointFor(bearer, response, address).catch((error) => {
      if (!(error instanceof GateError)) throw error;
      const { code, message, retryAfterMs } = error;
      this.#refusals.add({ address, subject: bearer.subject, message });
      if (retryAfterMs) throw new HttpError(429, code, message, retryAfter(retryAfterMs));
      throw new HttpError(code === "forbidden" ? 403 : 503, code, message);
    });
    const body = request.method === "POST" && !request.destroyed ? await readJsonBody(request) : undefined;
    if (containsDialogAnswer(body) && (await mayBeInTerminal(request.socket, this.context.gateway, endpoint.client))) {
      const message = "This answer may come from inside an agent's terminal. A human can use `ptygate approve`.";
      throw this.#forbid(request, message, bearer.subject);
    }
    if (!response.destroyed) await endpoint.serve({ request, response, body, toolset });
  }

  /** Accepts any Host, since a fleet's hosts are scraped individually. */
  async #serveMetrics(exchange: HttpExchange): Promise<void> {
    if (exchange.request.headers.origin !== undefined) this.#checkedOrigin(exchange);
    await this.#authenticate(exchange, "audit");
    const { registry } = this.#metrics;
    const text = await registry.metrics();
    exchange.response.writeHead(200, { "Content-Type": registry.contentType, "Cache-Control": "no-store" }).end(text);
  }

  #metadataAt(origin: string): object {
    const issuer = this.context.settings().http.jwt_issuer;
    return {
      resource: `${origin}/mcp`,
      resource_name: "ptygate",
      authorization_servers: issuer === undefined ? undefined : [issuer],
      bearer_methods_supported: ["header"],
    };
  }

  /** The gate's origin for this caller. Refuses any other Host or Origin, which guards against DNS rebinding. */
  #checkedOrigin({ request, config }: HttpExchange): string {
    const { url } = this.context.settings().http;
    const { host = "", origin } = request.headers;
    const hostUrl = `http${config.tls ? "s" : ""}://${host}`;
    const requested = /^[\w.:[\]-]+$/.test(host) && URL.canParse(hostUrl) ? new URL(hostUrl) : undefined;
    const configured = url === undefined ? undefined : new URL(url);
    const { hostname = "" } = requested ?? {};
    const isAddress = isIP(hostname.replace(/^\[|\]$/g, "")) !== 0 || isLoopback(hostname);
    if (!requested || !(isAddress || hostname === config.hostname || hostname === configured?.hostname)) {
      throw this.#forbid(request, "The gate is not served under this name. The operator gives its name in http.url.");
    }
    if (origin !== undefined && origin !== requested.origin && origin !== configured?.origin) {
      throw this.#forbid(request, "A page of another origin may not call the gate.");
    }
    return (configured ?? requested).origin;
  }

  #forbid(request: IncomingMessage, message: string, subject?: string): HttpError {
    this.#refusals.add({ address: addressOf(request), subject, message });
    return new HttpError(403, "forbidden", message);
  }

  /** The token is verified before anything is counted, so a flood from its address cannot lock out a valid one. */
  async #authenticate(
    { request, onAuthenticated }: HttpExchange,
    right: RightName,
    metadataUrl?: string,
  ): Promise<Bearer> {
    const address = addressOf(request);
    const [, text] = /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? "") ?? [];
    const challenge = (...fields: string[]): { "WWW-Authenticate": string } => {
      const metadata = metadataUrl ? [`resource_metadata="${metadataUrl}"`] : [];
      return { "WWW-Authenticate": `Bearer ${['realm="ptygate"', ...fields, ...metadata].join(", ")}` };
    };
    if (text === undefined) {
      const message = "It has no token. Send one in the header `Authorization: Bearer TOKEN`.";
      this.#refusals.add({ address, message });
      throw new HttpError(401, "unauthorized", message, challenge());
    }
    const bearer = await this.context.authenticator.people.verifyToken(text).catch((error) => {
      if (!(error instanceof GateError)) throw error;
      const { code, message } = error;
      this.#refusals.add({ address, message });
      if (code !== "invalid" && code !== "expired") {
        throw new HttpError(503, "unavailable", "Tokens cannot be checked just now. The audit log says why.");
      }
      // A client renews an expired token only on a 401.
      const waitMs = code === "invalid" ? this.#refusals.countBadToken(address) : undefined;
      const headers = challenge('error="invalid_token"');
      if (waitMs === undefined) throw new HttpError(401, "invalid_token", message, headers);
      throw new HttpError(429, "invalid_token", message, { ...headers, ...retryAfter(waitMs) });
    });
    if (!may(bearer, right)) throw this.#forbid(request, forbiddenError(bearer, right).message, bearer.subject);
    onAuthenticated();
    return bearer;
  }
}
