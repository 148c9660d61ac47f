import { once } from "node:events";
import {
  Agent,
  type ClientRequest,
  createServer,
  request as httpRequest,
  type IncomingMessage,
  type ServerResponse,
  STATUS_CODES,
} from "node:http";
import type { Socket } from "node:net";
import { pipeline } from "node:stream/promises";
import { takeTurns } from "../take-turns.js";
import { type Headers, headersOf, headText, itemsOf, valuesOf, without } from "./headers.js";
import { Refusal, refusalResponse } from "./refusal.js";
import { maskedHeaders, maskedResponse } from "./response-mask.js";
import { maskedText, maskingStream, webSocketFraming } from "./secret-mask.js";
import { withTokens } from "./token-swap.js";
import type { TokenTunnel } from "./tunnel.js";

const HOP_BY_HOP = ["connection", "keep-alive", "proxy-connection", "upgrade", "http2-settings", "trailer"];
const MAX_HEADER_BYTES = 128 * 1024;
/** Node reads pipelined requests without waiting for the answers. */
const MAX_PIPELINED_REQUESTS = 64;

const ignore = (): void => undefined;

/** Relays one connection's HTTP/1 requests over one connection to the host, and opens another if the host closes it. */
export class Http1Relay {
  readonly #agent = new Agent({ keepAlive: true, maxSockets: 1 });
  #pending = 0;
  #lastSent: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly tunnel: TokenTunnel,
    private readonly isTls: boolean,
    private readonly client: Socket,
    connect: () => Promise<Socket>,
  ) {
    const createConnection = (_options: unknown, done: (error: unknown, socket?: Socket) => void): void =>
      void connect().then((socket) => done(null, socket), done);
    Object.assign(this.#agent, { createConnection });
  }

  start(): void {
    const { client } = this;
    const server = createServer({ keepAliveTimeout: 0, maxHeaderSize: MAX_HEADER_BYTES, requireHostHeader: false });
    const onRequest = (request: IncomingMessage, response: ServerResponse): void => {
      if (++this.#pending > MAX_PIPELINED_REQUESTS) return void client.destroy();
      response.once("close", () => this.#pending--);
      this.#relay(request, response).catch((error) => this.#fail(request, response, error));
    };
    server.on("request", onRequest).on("checkContinue", onRequest);
    server.on("upgrade", (request: IncomingMessage, _socket, rest: Buffer) => {
      const headers = headersOf(request.rawHeaders);
      if (itemsOf(headers, "upgrade").join() === "websocket")
        return void this.#relayWebSocket(request, rest).catch((error) => this.#failUpgrade(headers, error));
      // No other protocol can be masked, and a server is free to ignore the offer.
      const line = `${request.method} ${request.url} HTTP/${request.httpVersion}`;
      client.unshift(Buffer.concat([headText(line, without(headers, "upgrade")), rest]));
      server.emit("connection", client);
    });
    client.once("close", () => this.#agent.destroy());
    server.emit("connection", client);
    client.resume();
  }

  /** In the order of arrival: a response that is not yet due would fill the one connection to the host, and block it. */
  #send(request: IncomingMessage, more: Headers, ...dropped: string[]): Promise<ClientRequest> {
    const sent = this.#lastSent.then(() => this.#sendNow(request, more, dropped));
    this.#lastSent = sent.catch(ignore);
    return sent;
  }

  async #sendNow(request: IncomingMessage, more: Headers, dropped: readonly string[]): Promise<ClientRequest> {
    if (this.client.destroyed) throw new Error("the program has gone");
    const { method = "GET", url: target = "/" } = request;
    const head = { method, target, headers: without(headersOf(request.rawHeaders), ...HOP_BY_HOP, ...dropped) };
    const headers = [...(await withTokens(this.tunnel, this.isTls, head)), ...more];
    if (this.client.destroyed) throw new Error("the program has gone");
    const options = { agent: this.#agent, maxHeaderSize: MAX_HEADER_BYTES };
    return httpRequest({ ...options, method, path: target, headers: headers.flat() as never }).on("error", ignore);
  }

  async #relay(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const asked = headersOf(request.rawHeaders);
    // Node would send such a request chunked, which some hosts refuse.
    const lacksLength = ["content-length", "transfer-encoding"].every((name) => valuesOf(asked, name).length === 0);
    const isUpload = /^(?:POST|PUT|PATCH)$/.test(request.method ?? "");
    const outgoing = await this.#send(request, lacksLength && isUpload ? [["Content-Length", "0"]] : []);
    outgoing.on("continue", () => response.writeContinue());
    response.once("close", () => {
      if (response.writableFinished && outgoing.writableEnded) return;
      outgoing.destroy();
      request.unpipe(outgoing).resume();
    });
    outgoing.on("upgrade", (_answer, host: Socket) => {
      host.destroy();
      this.client.destroy();
    });
    takeTurns(request, request.pipe(outgoing));
    const [incoming] = (await once(outgoing, "response")) as [IncomingMessage];
    const { statusCode = 502, statusMessage = "" } = incoming;
    const forms = this.tunnel.leases.sentTo(this.tunnel.host);
    const hasBody = request.method !== "HEAD" && statusCode !== 204 && statusCode !== 304;
    const { headers, stages } = maskedResponse(asked, headersOf(incoming.rawHeaders), hasBody, forms);
    response.sendDate = false;
    const passed = without(headers, ...HOP_BY_HOP, "transfer-encoding");
    response.writeHead(statusCode, maskedText(statusMessage, forms), passed.flat());
    // An event stream may stay silent for long.
    if (incoming.readableLength === 0 && !incoming.complete) response.flushHeaders();
    takeTurns(incoming, stages[0] ?? response);
    await pipeline([incoming, ...stages, response]);
  }

  /** A broken connection to the host breaks the program's too, so that it retries as it would outside. */
  #fail(request: IncomingMessage, response: ServerResponse, error: unknown): void {
    if (!(error instanceof Refusal) || response.headersSent) return void this.client.destroy();
    const { status, headers, body } = refusalResponse(error, headersOf(request.rawHeaders));
    response.writeHead(status, headers.flat()).end(body);
  }

  async #relayWebSocket(request: IncomingMessage, rest: Buffer): Promise<void> {
    const { client, tunnel } = this;
    const upgrade: Headers = [
      ["Connection", "Upgrade"],
      ["Upgrade", "websocket"],
    ];
    // No body is sent, so the host must not wait for one.
    const outgoing = (await this.#send(request, upgrade, "content-length", "transfer-encoding")).end();
    const [incoming, host, early] = await new Promise<[IncomingMessage, Socket?, Buffer?]>((resolve, reject) => {
      outgoing.on("upgrade", (...parts) => resolve(parts));
      outgoing.on("response", (answer) => resolve([answer])).on("error", reject);
    });
    const forms = tunnel.leases.sentTo(tunnel.host);
    const line = `HTTP/1.1 ${incoming.statusCode} ${maskedText(incoming.statusMessage ?? "", forms)}`;
    const answered = headersOf(incoming.rawHeaders);
    if (!host) {
      const { headers, stages } = maskedResponse(headersOf(request.rawHeaders), answered, true, forms);
      client.write(headText(line, [...without(headers, ...HOP_BY_HOP, "transfer-encoding"), ["Connection", "close"]]));
      return pipeline([incoming, ...stages, client.resume()]);
    }
    client.write(headText(line, maskedHeaders(answered, forms)));
    client.unshift(rest);
    host.unshift(early);
    for (const socket of [client, host]) socket.setMaxListeners(0);
    const directions = [pipeline(client, host), pipeline(host, maskingStream(forms, webSocketFraming), client)];
    await Promise.all(directions).finally(() => host.destroy());
  }

  #failUpgrade(request: Headers, error: unknown): void {
    if (!(error instanceof Refusal)) return void this.client.destroy();
    const { status, headers, body } = refusalResponse(error, request);
    this.client.write(headText(`HTTP/1.1 ${status} ${STATUS_CODES[status]}`, [...headers, ["Connection", "close"]]));
    this.client.resume().end(body);
  }
}
