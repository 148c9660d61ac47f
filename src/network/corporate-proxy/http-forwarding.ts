// Plain HTTP is parsed and written anew, so that no request for another host can follow an allowed one.

import { once } from "node:events";
import {
  createServer,
  request as httpRequest,
  type IncomingMessage,
  type Server,
  type ServerResponse,
} from "node:http";
import type { Socket } from "node:net";
import { pipeline } from "node:stream/promises";
import { takeTurns } from "../take-turns.js";

export type Header = readonly [name: string, value: string];

const HOP_BY_HOP = /^(connection|keep-alive|proxy-connection|te|trailer|transfer-encoding|upgrade|http2-settings)$/i;
const MAX_HEADER_BYTES = 128 * 1024;
/** Node reads pipelined requests without waiting for the answers. */
const MAX_PIPELINED_REQUESTS = 64;

const endToEndHeaders = ({ rawHeaders }: IncomingMessage): Header[] =>
  rawHeaders.flatMap((name, at) =>
    at % 2 || HOP_BY_HOP.test(name) ? [] : [[name, rawHeaders[at + 1] ?? ""] as const],
  );

/** The next chunk that arrives, left unread. Undefined if the socket ends first. */
export function peek(socket: Socket): Promise<Buffer | undefined> {
  return new Promise((resolve) => {
    const finish = (chunk?: unknown): void => {
      socket.off("data", finish).off("end", finish).off("close", finish).pause();
      if (Buffer.isBuffer(chunk)) socket.unshift(chunk);
      resolve(Buffer.isBuffer(chunk) ? chunk : undefined);
    };
    if (socket.readable) socket.on("data", finish).on("end", finish).on("close", finish).resume();
    else finish();
  });
}

/** Handles the requests on one connection in turn. If `handle` rejects, the connection is broken off. */
export function serveHttp(
  socket: Socket,
  handle: (request: IncomingMessage, response: ServerResponse) => Promise<void>,
): Server {
  let previous = Promise.resolve();
  let pending = 0;
  const onRequest = (request: IncomingMessage, response: ServerResponse): void => {
    if (++pending > MAX_PIPELINED_REQUESTS) socket.destroy();
    previous = previous
      .then(() => (socket.destroyed ? undefined : handle(request, response)))
      .catch(() => void socket.destroy())
      .finally(() => pending--);
  };
  const server = createServer({ keepAliveTimeout: 0, maxHeaderSize: MAX_HEADER_BYTES, requireHostHeader: false });
  // A client may close its sending side and still wait for the response.
  Object.assign(server, { httpAllowHalfOpen: true });
  server.on("request", onRequest).emit("connection", socket);
  socket.resume();
  return server;
}

/** Sends one request, and has the other side close `socket` after it. `headers` replace those of the same name. */
export async function sendRequest(
  request: IncomingMessage,
  socket: Socket,
  path: string,
  headers: readonly Header[],
): Promise<IncomingMessage> {
  const kept = endToEndHeaders(request).filter(([name]) => !/^(host|proxy-authorization|expect)$/i.test(name));
  const framing: Header[] = request.headers["transfer-encoding"] ? [["Transfer-Encoding", "chunked"]] : [];
  const outgoing = httpRequest({
    createConnection: () => socket,
    method: request.method,
    path,
    headers: [...headers, ...kept, ...framing, ["Connection", "close"]].flat() as never,
    maxHeaderSize: MAX_HEADER_BYTES,
  });
  outgoing.on("error", () => undefined).once("close", () => request.unpipe(outgoing).resume());
  takeTurns(request, request.pipe(outgoing));
  socket.resume();
  const [incoming] = await once(outgoing, "response");
  return incoming;
}

export async function relayResponse(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
  response.sendDate = false;
  response.writeHead(incoming.statusCode ?? 502, incoming.statusMessage, endToEndHeaders(incoming).flat());
  // An event stream may stay silent for long.
  if (incoming.readableLength === 0 && !incoming.complete) response.flushHeaders();
  takeTurns(incoming, response);
  await pipeline(incoming, response);
}
