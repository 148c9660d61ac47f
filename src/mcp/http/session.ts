import { randomUUID } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { NodeStreamableHTTPServerTransport } from "@modelcontextprotocol/node";
import {
  isJSONRPCNotification,
  isJSONRPCRequest,
  type JSONRPCMessage,
  ProtocolErrorCode,
  type RequestId,
} from "@modelcontextprotocol/server";

const CANCELLED = "notifications/cancelled";

/** The session of a client from before revision 2026-07-28, whose dialogs and cancellations need one. */
export class HttpSession extends NodeStreamableHTTPServerTransport {
  readonly id: string;
  readonly #responses = new Set<ServerResponse>();
  /** The requests that have a stream to themselves, oldest first. */
  readonly #calls = new Set<RequestId>();
  /** The requests that share a stream and have no response yet. */
  readonly #batched = new Set<RequestId>();
  #usedAt = Date.now();

  constructor(id: string = randomUUID()) {
    super({ sessionIdGenerator: () => id });
    this.id = id;
  }

  get idleMs(): number {
    return this.#responses.size > 0 ? 0 : Date.now() - this.#usedAt;
  }

  async serve(request: IncomingMessage, response: ServerResponse, body: unknown): Promise<void> {
    const ids = [body].flat().flatMap((message) => (isJSONRPCRequest(message) ? [message.id] : []));
    for (const id of ids) (ids.length === 1 ? this.#calls : this.#batched).add(id);
    this.#responses.add(response);
    response.once("close", () => {
      this.#responses.delete(response);
      this.#usedAt = Date.now();
      for (const requestId of ids) {
        // The response cannot be delivered, and an abandoned call must not run anything by surprise.
        if (!response.writableFinished) {
          this.onmessage?.({ jsonrpc: "2.0", method: CANCELLED, params: { requestId } });
          this.#forget(requestId);
        }
        this.#calls.delete(requestId);
        this.#batched.delete(requestId);
      }
    });
    await this.handleRequest(request, response, body);
    for (const { method, params } of [body].flat().filter(isJSONRPCNotification)) {
      if (method === CANCELLED) this.#forget(params?.requestId as RequestId);
    }
  }

  /** A client need not keep a stream open for the server's own requests. A dialog then uses the newest call's. */
  override send(message: JSONRPCMessage, options?: { relatedRequestId?: RequestId }): Promise<void> {
    if (!("method" in message) && message.id !== undefined) this.#batched.delete(message.id);
    const isListening = [...this.#responses].some(({ req }) => req.method === "GET");
    if (isListening || options?.relatedRequestId !== undefined) return super.send(message, options);
    return super.send(message, { ...options, relatedRequestId: [...this.#calls].at(-1) });
  }

  /** A cancelled request gets no response, but the transport keeps its stream and id until it has seen one. */
  #forget(id: RequestId): void {
    if (this.#calls.delete(id)) this.closeSSEStream(id);
    else if (!this.#batched.delete(id)) return;
    const error = { code: ProtocolErrorCode.InternalError, message: "Cancelled." };
    // It fails if the real response came first.
    super.send({ jsonrpc: "2.0", id, error }).catch(() => undefined);
  }
}
