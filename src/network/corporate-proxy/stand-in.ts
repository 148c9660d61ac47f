// Answers a program that connects to the user's proxy. What it asks for is judged like any connection of its own.
import { type IncomingMessage, type ServerResponse, STATUS_CODES } from "node:http";
import type { Socket } from "node:net";
import { systemCodeOf, tryOrUndefined } from "../../common/errors.js";
import { formatHost } from "../../policy/network/host-pattern.js";
import type { Destination } from "../../policy/request.js";
import { hostOf } from "../sources/url-destinations.js";
import type { PlainTarget } from "./absolute-form.js";
import { peek, relayResponse, sendRequest, serveHttp } from "./http-forwarding.js";
import { ProxyFailure, type ProxyUse } from "./proxy-client.js";
import { describeProxy, type ProxyServer } from "./proxy-server.js";
import { socketPair } from "./socket-pair.js";
import { readSocksRequest, SOCKS_REPLY, SOCKS_VERSION, socksReply } from "./socks-request.js";

/** What a program has asked of a proxy that it connected to itself. */
export interface ChosenProxy extends Pick<ProxyUse, "server" | "authorization"> {
  /** Set for a request in absolute form. */
  readonly scheme?: PlainTarget["scheme"];
}

/** Joins the program's end to the host. */
export type Join = (inside: Socket) => void;

export interface StandInContext {
  readonly server: ProxyServer;
  /** Judges and dials. Rejects with EACCES for a denial. */
  open(target: Destination, chosen: ChosenProxy): Promise<Join>;
  explain(sentence: string): Promise<void>;
}

const TLS_HANDSHAKE = 0x16;
const MAX_NAME_CHARS = 253;

/** URL gives an address its one spelling, so that `0x7f.1` is judged as what the proxy would take it for. */
export function targetOf(authority: string, defaultPort?: number): Destination | undefined {
  const [, name, port = defaultPort] = /^(\[[\da-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?$/i.exec(authority) ?? [];
  const url = name ? tryOrUndefined(() => new URL(`http://${name}`)) : undefined;
  const host = url && hostOf(url);
  const isValid = host && host.length <= MAX_NAME_CHARS && Number(port) > 0 && Number(port) < 2 ** 16;
  return isValid ? { host, port: Number(port) } : undefined;
}

interface Refusal {
  readonly status: number;
  readonly message: string;
  readonly challenges?: readonly string[];
}

function refusalOf(error: unknown, target: Destination): Refusal {
  if (error instanceof ProxyFailure) return error;
  return systemCodeOf(error) === "EACCES"
    ? { status: 403, message: `ptygate denied the connection to ${formatHost(target)}.` }
    : { status: 502, message: `${formatHost(target)} cannot be reached (${systemCodeOf(error)}).` };
}

async function tryOpen(
  context: StandInContext,
  target: Destination | undefined,
  chosen: ChosenProxy,
): Promise<Join | Refusal> {
  if (target) return context.open(target, chosen).catch((error) => refusalOf(error, target));
  return { status: 400, message: `A request to ${describeProxy(context.server)} must name the host that it is for.` };
}

async function onConnect(request: IncomingMessage, inside: Socket, context: StandInContext): Promise<void> {
  const chosen = { server: context.server, authorization: request.headers["proxy-authorization"] };
  const opened = await tryOpen(context, targetOf(request.url ?? ""), chosen);
  if (typeof opened === "function") {
    inside.write("HTTP/1.1 200 Connection established\r\n\r\n");
    return opened(inside);
  }
  const { status, message, challenges = [] } = opened;
  // Most programs show only the status line.
  const head = [
    `HTTP/1.1 ${status} ${status === 403 ? message : STATUS_CODES[status]}`,
    ...challenges.map((challenge) => `Proxy-Authenticate: ${challenge}`),
    `Content-Length: ${Buffer.byteLength(message) + 1}`,
    "Connection: close",
  ];
  inside.resume().end(`${head.join("\r\n")}\r\n\r\n${message}\n`);
}

async function onRequest(request: IncomingMessage, response: ServerResponse, context: StandInContext): Promise<void> {
  const [, written, authority = "", rest = ""] =
    /^(https?):\/\/(?:[^/?#]*@)?([^/?#]*)(.*)$/is.exec(request.url ?? "") ?? [];
  const scheme = written?.toLowerCase() === "https" ? "https" : "http";
  const chosen = { server: context.server, authorization: request.headers["proxy-authorization"], scheme } as const;
  const opened = await tryOpen(context, targetOf(authority, scheme === "https" ? 443 : 80), chosen);
  if (typeof opened !== "function") {
    const { status, message, challenges = [] } = opened;
    return void response.writeHead(status, { "Proxy-Authenticate": [...challenges] }).end(`${message}\n`);
  }
  const [near, far] = socketPair();
  const close = (): void => void near.destroy();
  opened(far);
  request.socket.once("close", close);
  try {
    const path = rest.startsWith("/") ? rest : `/${rest}`;
    if (!request.socket.destroyed)
      await relayResponse(await sendRequest(request, near, path, [["Host", authority]]), response);
  } finally {
    request.socket.off("close", close);
    close();
  }
}

async function answerSocks(inside: Socket, context: StandInContext): Promise<void> {
  const { authority, login } = await readSocksRequest(inside);
  const server = { ...context.server, login: context.server.login ?? login };
  const opened = await tryOpen(context, targetOf(authority ?? ""), { server });
  if (typeof opened === "function") {
    inside.write(socksReply(SOCKS_REPLY.connected));
    return opened(inside);
  }
  const reply = opened.status === 400 ? "unsupported" : opened.status === 403 ? "notAllowed" : "unreachable";
  inside.resume().end(socksReply(SOCKS_REPLY[reply]));
}

async function answer(inside: Socket, context: StandInContext): Promise<void> {
  const [first] = (await peek(inside)) ?? [];
  if (first === SOCKS_VERSION) return answerSocks(inside, context);
  if (first === TLS_HANDSHAKE) {
    const next = "Have the program use http:// for that same address and port, and ptygate adds the TLS";
    await context.explain(`The gate cannot judge what is sent to ${describeProxy(context.server)} over TLS. ${next}.`);
  }
  if (first === undefined || first === TLS_HANDSHAKE) return void inside.destroy();
  const server = serveHttp(inside, (request, response) => onRequest(request, response, context));
  server.on("connect", (request: IncomingMessage, _socket, early: Buffer) => {
    inside.pause();
    if (early.length > 0) inside.unshift(early);
    onConnect(request, inside, context).catch(() => inside.destroy());
  });
}

export const answerAsProxy = (inside: Socket, context: StandInContext): void =>
  void answer(inside, context).catch(() => inside.destroy());
