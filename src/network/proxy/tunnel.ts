// Joins a program's connection to the host that was dialled for it, after a look at how it starts.
import { isIP, type Socket } from "node:net";
import { offerTunnel, type TokenCalls } from "../tokens/offer-tunnel.js";
import { reset } from "./connection-ends.js";
import type { Connection } from "./dial.js";
import { forward } from "./relay.js";
import { type Opening, openingOf } from "./tls-hello.js";

const TLS_PORTS = [443, 8443];
/** A hello is parsed again as each chunk arrives. This allows for a usual one that comes byte by byte. */
const MAX_PARSED_BYTES = 4 * 1024 * 1024;

/** Calls back with the bytes still unread. A client that ends before its hello does has sent nothing whole. */
function readOpening(inside: Socket, isTlsPort: boolean, done: (opening: Opening, head: Buffer) => void): void {
  let bytes: Buffer = Buffer.alloc(0);
  let parsedBytes = 0;
  const finish = (opening: Opening): void => {
    inside.off("data", onData).off("end", onEnd).off("close", onEnd).pause();
    if (bytes.length > 0 && inside.readable) inside.unshift(bytes);
    done(opening, bytes);
  };
  const onEnd = (): void => finish({ kind: "incomplete" });
  const onData = (chunk: Buffer): void => {
    bytes = bytes.length > 0 ? Buffer.concat([bytes, chunk]) : chunk;
    const opening = openingOf(bytes, isTlsPort);
    parsedBytes += bytes.length;
    if (opening.kind !== "incomplete") finish(opening);
    else if (parsedBytes > MAX_PARSED_BYTES) finish({ kind: "malformed" });
  };
  if (inside.destroyed || inside.readableEnded) onEnd();
  else inside.on("data", onData).once("end", onEnd).once("close", onEnd).resume();
}

/** Only a name can be compared: whoever allows an address or a port of this machine allows all that it serves. */
function objectionTo(opening: Opening, host: string, aliases: readonly string[] = []): string | undefined {
  if (host === "localhost" || isIP(host)) return undefined;
  if (opening.kind === "malformed") return "Its TLS handshake does not show which site it is for.";
  // Some clients send the port too.
  const site = opening.kind === "tls" ? opening.serverName?.replace(/:\d+$/, "") : undefined;
  const isAllowed = site === undefined || site === host || aliases.includes(site);
  return isAllowed ? undefined : `Its TLS handshake asks for another site, ${site}.`;
}

/** For a connection whose HTTP requests may have to be read, to add a token or to check their host. */
export interface HttpRoute {
  readonly tokens?: TokenCalls;
  readonly checksHost?: boolean;
  redial(): Promise<Socket>;
}

/** Calls back if the host sends something or closes. Returns a function that stops the watch. */
function onHostSpeaking(outside: Socket, speaks: () => void): () => void {
  const stop = (): void => void outside.off("readable", onEvent).off("close", onEvent);
  function onEvent(): void {
    stop();
    speaks();
  }
  outside.on("readable", onEvent).on("close", onEvent);
  return stop;
}

/** `offer` returns whether it has taken the connection over. Otherwise that is relayed unread. */
async function joinOrOffer(
  inside: Socket,
  outside: Socket,
  offer: (dial: HttpRoute["redial"]) => Promise<boolean>,
  redial: HttpRoute["redial"],
): Promise<void> {
  const unused = [outside];
  const dial = async (): Promise<Socket> => unused.pop() ?? redial();
  try {
    if (await offer(dial))
      return void (inside.destroyed ? outside.destroy() : inside.once("close", () => unused.pop()?.destroy()));
    const host = await dial();
    forward(host, inside);
    forward(inside, host);
  } catch {
    [inside, outside].forEach(reset);
  }
}

export function openTunnel(inside: Socket, outside: Socket, connection: Connection, route: HttpRoute): void {
  const { host, port } = connection.query;
  const { tokens, checksHost, redial } = route;
  const mayRead = tokens !== undefined || checksHost;
  let isForwarding = false;
  const forwardHost = (): void => {
    if (!isForwarding) forward(outside, inside);
    isForwarding = true;
  };
  // In SSH, SMTP and MySQL the server speaks first.
  const stopWatching = mayRead && !outside.destroyed ? onHostSpeaking(outside, forwardHost) : void forwardHost();
  readOpening(inside, TLS_PORTS.includes(port), (opening, head) => {
    stopWatching?.();
    const objection = objectionTo(opening, host, connection.aliases);
    if (objection !== undefined) return void connection.cutOff(objection).then(() => [inside, outside].forEach(reset));
    if (isForwarding && checksHost) return void [inside, outside].forEach(reset);
    if (isForwarding) return forward(inside, outside);
    async function offer(dial: HttpRoute["redial"]): Promise<boolean> {
      if (tokens && (await offerTunnel(inside, opening, head, connection, tokens, dial))) return true;
      if (!checksHost || opening.kind !== "other") return false;
      (await import("../tokens/plain-relay.js")).relayPlainHttp(inside, head, connection, dial);
      return true;
    }
    void joinOrOffer(inside, outside, offer, redial);
  });
}
