// For clients that offer nothing but HTTP/2, such as gRPC's.
import { once } from "node:events";
import type { ClientHttp2Session } from "node:http2";
import { connect, constants, createServer, type IncomingHttpHeaders, type ServerHttp2Stream } from "node:http2";
import { pipeline } from "node:stream/promises";
import type { TLSSocket } from "node:tls";
import { type Headers, without } from "./headers.js";
import { Refusal, refusalResponse } from "./refusal.js";
import { maskedHeaders, maskedResponse } from "./response-mask.js";
import { withTokens } from "./token-swap.js";
import type { TokenTunnel } from "./tunnel.js";

const MAX_STREAMS = 100;

const ignore = (): void => undefined;

const listOf = (fields: IncomingHttpHeaders): Headers =>
  Object.entries(fields).flatMap(([name, value]) => [value ?? []].flat().map((one) => [name, String(one)] as const));

function fieldsOf(headers: Headers): IncomingHttpHeaders {
  const fields: Record<string, string | string[]> = Object.create(null);
  for (const [name, value] of headers) fields[name] = name in fields ? [fields[name] ?? [], value].flat() : value;
  return fields;
}

const hasEnded = (flags: number): boolean => (flags & constants.NGHTTP2_FLAG_END_STREAM) !== 0;

async function relay(
  tunnel: TokenTunnel,
  session: ClientHttp2Session,
  stream: ServerHttp2Stream,
  fields: IncomingHttpHeaders,
): Promise<void> {
  const asked = listOf(fields);
  const head = { method: fields[":method"] ?? "", target: fields[":path"] ?? "", headers: asked };
  const swapped = await withTokens(tunnel, true, head);
  if (stream.destroyed) return;
  const outgoing = session.request(fieldsOf(swapped), { endStream: stream.endAfterHeaders }).on("error", ignore);
  if (!stream.endAfterHeaders) stream.pipe(outgoing);
  stream.once("close", () => outgoing.close(constants.NGHTTP2_CANCEL));
  let trailers: Headers = [];
  outgoing.on("trailers", (given) => {
    trailers = listOf(given);
  });
  // Node throws at a header that it will not send, and at a stream that has just been closed.
  const guarded = (send: () => void) => (): void => {
    try {
      send();
    } catch (error) {
      fail(stream, fields, error);
    }
  };
  const sendContinue = guarded(() => stream.additionalHeaders({ ":status": 100 }));
  const sendTrailers = guarded(() => stream.sendTrailers(fieldsOf(maskedHeaders(trailers, forms))));
  outgoing.on("continue", sendContinue);
  const closed = once(outgoing, "close").then(() => Promise.reject(new Error("the host has closed the stream")));
  const [answer, flags] = await Promise.race([once(outgoing, "response"), closed]);
  const forms = tunnel.leases.sentTo(tunnel.host);
  const { headers, stages } = maskedResponse(asked, listOf(answer), !hasEnded(flags), forms);
  if (hasEnded(flags)) return stream.respond(fieldsOf(headers), { endStream: true });
  stream.respond(fieldsOf(without(headers, "trailer")), { waitForTrailers: true });
  stream.once("wantTrailers", sendTrailers);
  await pipeline([outgoing, ...stages, stream]);
}

function fail(stream: ServerHttp2Stream, fields: IncomingHttpHeaders, error: unknown): void {
  if (stream.destroyed || stream.closed) return;
  if (!(error instanceof Refusal) || stream.headersSent) return void stream.destroy(new Error("the relay has failed"));
  const { status, headers, body } = refusalResponse(error, listOf(fields));
  stream.respond({ ":status": status, ...fieldsOf(headers) });
  stream.resume();
  if (stream.writable) stream.end(body);
}

export function relayHttp2(tunnel: TokenTunnel, client: TLSSocket, host: TLSSocket): void {
  const settings = { enablePush: false };
  const session = connect("https://host.invalid", { createConnection: () => host, settings }).on("error", ignore);
  const server = createServer({ settings: { maxConcurrentStreams: MAX_STREAMS } });
  server.on("session", (own) => {
    const close = (): void => own.close();
    session.once("goaway", close).once("close", close);
  });
  server.on("stream", (stream, fields) => {
    relay(tunnel, session, stream.on("error", ignore), fields).catch((error) => fail(stream, fields, error));
  });
  client.once("close", () => session.destroy());
  server.emit("connection", client);
}
