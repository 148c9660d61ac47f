import type { IncomingMessage, ServerResponse } from "node:http";
import { toNodeHandler, toWebRequest } from "@modelcontextprotocol/node";
import {
  createMcpHandler,
  isInitializeRequest,
  isJSONRPCRequest,
  isLegacyRequest,
  type JSONRPCRequest,
  ProtocolErrorCode,
} from "@modelcontextprotocol/server";
import { GateError } from "../../common/errors.js";
import { ellipsize } from "../../common/text/format.js";
import type { Client } from "../../gateway/client.js";
import type { Gateway } from "../../gateway/gateway.js";
import { createServer } from "../server.js";
import type { Toolset } from "../tool.js";
import { mismatchedHeader } from "./param-headers.js";
import { attemptOf, DisconnectedCalls, REPEAT_REFUSED, runningOnce } from "./retried-calls.js";
import { HttpSession } from "./session.js";

/** Most clients leave without ending their session, so the one that has been idle longest is evicted. */
const MAX_SESSIONS = 32;
const SESSION_NOT_FOUND = -32001;
const HEADER_MISMATCH = -32020;

export interface McpHttpRequest {
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  /** Parsed. */
  readonly body: unknown;
  readonly toolset: Toolset;
}

function sendError(response: ServerResponse, status: number, id: unknown, error: object): void {
  response.writeHead(status, { "Content-Type": "application/json" }).end(JSON.stringify({ jsonrpc: "2.0", id, error }));
}

/** MCP over HTTP for one principal, whose token has been checked. No other principal can reach its sessions. */
export class HttpEndpoint {
  readonly #sessions = new Map<string, HttpSession>();
  readonly #disconnected = new DisconnectedCalls();

  constructor(
    private readonly gateway: Gateway,
    readonly client: Client,
  ) {}

  async serve(exchange: McpHttpRequest): Promise<void> {
    const { request, response, body } = exchange;
    const id = request.headers["mcp-session-id"];
    if (isInitializeRequest(body) && (await isLegacyRequest(await toWebRequest(request, body), body))) {
      return this.#openSession(exchange);
    }
    if (id === undefined) {
      const isCall = isJSONRPCRequest(body) && body.method === "tools/call";
      return isCall ? this.#callOnce(exchange, body) : this.#serveStateless(exchange);
    }
    const session = this.#sessions.get(String(id));
    if (session) return session.serve(request, response, body);
    sendError(response, 404, null, { code: SESSION_NOT_FOUND, message: "Session not found. Begin a new one." });
  }

  endSessions(idleMs = 0): void {
    for (const session of this.#sessions.values()) if (session.idleMs >= idleMs) this.#endSession(session);
  }

  async #openSession({ request, response, body, toolset }: McpHttpRequest): Promise<void> {
    const [idlest] = [...this.#sessions.values()].sort((one, other) => other.idleMs - one.idleMs);
    if (idlest && this.#sessions.size >= MAX_SESSIONS) this.#endSession(idlest);
    const session = new HttpSession();
    this.#sessions.set(session.id, session);
    session.onclose = () => this.#sessions.delete(session.id);
    const server = createServer(this.gateway, this.client, toolset, "legacy");
    server.onerror = this.#onError;
    await server.connect(session);
    await session.serve(request, response, body);
    if (session.sessionId === undefined) this.#endSession(session);
  }

  #endSession(session: HttpSession): void {
    this.#sessions.delete(session.id);
    session.close().catch(this.#onError);
  }

  async #callOnce(exchange: McpHttpRequest, { id, params = {} }: JSONRPCRequest): Promise<void> {
    const { response, toolset } = exchange;
    let header: string | undefined;
    try {
      header = await this.#mismatchedHeader(exchange.request, params);
    } catch (error) {
      if (!(error instanceof GateError)) throw error;
      // The server is down. The call must not retry it: it might be up by then, with the headers unchecked.
      return response.destroyed ? undefined : this.#serveStateless(exchange, error);
    }
    if (header) {
      const message = `Nothing ran. The header ${ellipsize(header, 80)} must repeat its argument.`;
      return sendError(response, 400, id, { code: HEADER_MISMATCH, message });
    }
    // The client disconnected while the server started, so nothing would cancel the call.
    if (response.destroyed) return;
    const attempt = attemptOf(params);
    const earlier = this.#disconnected.take(attempt);
    if (earlier && String(params.name).includes("__")) {
      const call = {
        client: this.client,
        tool: ellipsize(String(params.name), 80),
        signal: new AbortController().signal,
      };
      await this.gateway.refuse(call, new GateError("stale", { what: REPEAT_REFUSED, next: "" }));
      return sendError(response, 200, id, { code: ProtocolErrorCode.InternalError, message: REPEAT_REFUSED });
    }
    response.once("close", () => {
      if (!response.writableFinished) this.#disconnected.add(attempt.answer ? attempt : (earlier ?? attempt));
    });
    const tools = toolset.tools.map((tool) => (tool.name === params.name ? runningOnce(tool, attempt, earlier) : tool));
    return this.#serveStateless({ ...exchange, toolset: { ...toolset, tools } });
  }

  /** Only an upstream server's tools can ask for such headers, and only a client that sends `Mcp-Method` supports them. */
  async #mismatchedHeader({ headers }: IncomingMessage, params: Record<string, unknown>): Promise<string | undefined> {
    const upstream = headers["mcp-method"] && this.gateway.upstreamFor(this.client, String(params.name));
    const proxied = upstream ? this.gateway.upstreams.of(this.client).get(upstream) : undefined;
    // A server that is starting has listed no tools yet.
    await proxied?.server.ready();
    const [, tool] = proxied?.catalog.usable().find(([name]) => name === params.name) ?? [];
    return tool && mismatchedHeader(tool.item.inputSchema, params.arguments, headers);
  }

  /** Serves a request outside any session. Its call is cancelled when the connection closes. */
  #serveStateless({ request, response, body, toolset }: McpHttpRequest, refusal?: GateError): Promise<void> {
    const onerror = this.#onError;
    const handler = createMcpHandler(({ era }) => createServer(this.gateway, this.client, toolset, era, refusal), {
      onerror,
    });
    if (isJSONRPCRequest(body) && body.method === "subscriptions/listen") {
      const unwatch = this.gateway.upstreams.watch(this.client, (list) => handler.notify[`${list}Changed`]());
      response.once("close", unwatch);
    }
    return toNodeHandler(handler, { onerror })(request, response, body);
  }

  /** Logs only the name, since the message may quote the client, and at debug level, since a client can cause many. */
  readonly #onError = ({ name }: Error): void => this.client.logger.debug({ error: name }, "an MCP error");
}
