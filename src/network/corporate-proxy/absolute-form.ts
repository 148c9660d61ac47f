// Most proxies refuse CONNECT to port 80, and take plain HTTP only as requests that have the whole URL.
import type { IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { messageOf } from "../../common/errors.js";
import { formatHost } from "../../policy/network/host-pattern.js";
import type { Destination } from "../../policy/request.js";
import { forward } from "../proxy/relay.js";
import { peek, relayResponse, sendRequest, serveHttp } from "./http-forwarding.js";
import { authorizationOf, connectToProxy, type ProxyUse, refusalOf } from "./proxy-client.js";
import { socketPair } from "./socket-pair.js";

export interface PlainTarget extends Destination {
  /** `https` only where a program has asked the proxy to make the TLS connection. */
  readonly scheme: "http" | "https";
  explain(sentence: string): Promise<void>;
  /** For WebSocket, and for what is not HTTP. */
  tunnel(): Promise<Socket>;
}

const TIME_LIMIT_MS = 30_000;

function isPlainRequest(start: Buffer): boolean {
  const [head = ""] = start.toString("latin1").split("\r\n\r\n", 1);
  return /^[A-Z][A-Z-]*( |$)/.test(head) && !/^upgrade:\s*websocket/im.test(head);
}

/** A socket that behaves like one to the host. It is made only once the proxy is reached, so that a failure shows. */
export async function plainHttpThrough(use: ProxyUse, target: PlainTarget): Promise<Socket> {
  const [near, far] = socketPair();
  const url = new URL(`${target.scheme}://${formatHost(target)}`);
  const first = await connectToProxy(use, target, TIME_LIMIT_MS);
  let current: Socket | undefined;

  async function handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    // A proxy may answer TRACE itself, with the request and so with its password.
    if (!request.url?.startsWith("/") || request.method === "TRACE") return void response.writeHead(400).end();
    const isFirstUsable = !current && first.readable && first.readableLength === 0;
    const socket = isFirstUsable ? first : await connectToProxy(use, target, TIME_LIMIT_MS).catch(explained);
    current = socket;
    try {
      if (far.destroyed) return;
      const answer = await sendRequest(request, socket, url.origin + request.url, [
        ["Host", url.host],
        ...authorizationOf(use),
      ]);
      // The proxy's own error pages may quote the request.
      if (answer.statusCode !== 407 && !answer.headers["x-squid-error"]) return await relayResponse(answer, response);
      const { message, status, challenges } = refusalOf(use, target, answer);
      await target.explain(message);
      response.writeHead(status, { "Proxy-Authenticate": [...challenges] }).end(`${message}\n`);
    } finally {
      socket.destroy();
    }
  }

  async function explained(error: unknown): Promise<never> {
    await target.explain(messageOf(error));
    throw error;
  }

  async function start(): Promise<void> {
    const bytes = await peek(far);
    if (!bytes) return void far.destroy();
    if (isPlainRequest(bytes)) return void serveHttp(far, handle);
    first.destroy();
    const outside = await target.tunnel();
    forward(outside, far);
    forward(far, outside);
  }

  use.own(near);
  // A proxy closes a connection that stays idle.
  first.once("end", () => current === first || first.destroy());
  far.once("close", () => {
    first.destroy();
    current?.destroy();
  });
  start().catch(() => far.destroy());
  return near;
}
