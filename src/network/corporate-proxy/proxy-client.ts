// Opens a tunnel through the user's proxy.
import { once } from "node:events";
import { request as httpRequest, type IncomingMessage, STATUS_CODES } from "node:http";
import { isIP, type Socket } from "node:net";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { SecureContext } from "node:tls";
import { systemCodeOf } from "../../common/errors.js";
import { formatHost } from "../../policy/network/host-pattern.js";
import type { Destination } from "../../policy/request.js";
import { connectTo } from "../proxy/dial.js";
import { resolveName } from "../proxy/resolve.js";
import type { Header } from "./http-forwarding.js";
import { describeProxy, type ProxyServer } from "./proxy-server.js";

/** One use of a proxy. */
export interface ProxyUse {
  readonly server: ProxyServer;
  /** A program's own Proxy-Authorization header. It counts only if the user's settings have no login. */
  readonly authorization?: string;
  trustedCas(): Promise<SecureContext>;
  own(socket: Socket): void;
}

/** The message is for the agent, so it has nothing that the proxy wrote. `code` is what `connect` returns. */
export class ProxyFailure extends Error {
  constructor(
    message: string,
    readonly code: string,
    readonly status: number = 502,
    /** With status 407, the ways in which a program can log in. */
    readonly challenges: readonly string[] = [],
  ) {
    super(message);
  }
}

const failure = (server: ProxyServer, to: Destination, what: string): string =>
  `${formatHost(to)} is allowed, but ${describeProxy(server)} ${what}.`;

export function refusalOf({ server }: ProxyUse, to: Destination, answer: IncomingMessage): ProxyFailure {
  const { statusCode: status = 502, headersDistinct } = answer;
  const login = server.login ? "rejected the user name and password" : "wants a user name and password";
  const what = status === 407 ? login : status < 500 ? "refused to connect to it" : "could not reach it";
  const message = failure(server, to, `${what} (${status} ${STATUS_CODES[status] ?? "Error"})`);
  const code = status < 500 ? "ECONNREFUSED" : "EHOSTUNREACH";
  return new ProxyFailure(message, code, status, headersDistinct["proxy-authenticate"]);
}

export function authorizationOf({ server: { login }, authorization }: ProxyUse): Header[] {
  const value = login
    ? `Basic ${btoa(Buffer.from(`${login.username}:${login.password}`).toString("latin1"))}`
    : authorization;
  return value ? [["Proxy-Authorization", value]] : [];
}

export const addressesOf = async ({ hostname }: ProxyServer): Promise<string[]> =>
  isIP(hostname) ? [hostname] : (await resolveName(hostname)).map(({ address }) => address);

/** Like `once`, but it also fails if the socket closes. */
const unlessClosed = <T>(socket: Socket, work: Promise<T>): Promise<T> =>
  new Promise((resolve, reject) => {
    const onClose = (): void => reject(Object.assign(new Error("closed"), { code: "ECONNRESET" }));
    socket.once("close", onClose);
    work.then(resolve, reject).finally(() => socket.off("close", onClose));
  });

async function secure(socket: Socket, { server: { hostname }, trustedCas, own }: ProxyUse): Promise<Socket> {
  const [{ connect }, secureContext] = await Promise.all([import("node:tls"), trustedCas()]);
  const servername = isIP(hostname) ? undefined : hostname;
  const secured = connect({ socket, secureContext, host: hostname, servername, rejectUnauthorized: true });
  // The relay resets sockets, which Node cannot do through TLS.
  secured.resetAndDestroy = () => secured.destroy();
  own(secured);
  await unlessClosed(secured, once(secured, "secureConnect"));
  return secured;
}

async function reach(use: ProxyUse): Promise<Socket> {
  const socket = await connectTo(await addressesOf(use.server), use.server.port, use.own);
  return use.server.protocol === "https" ? secure(socket, use) : socket;
}

/** Gives `work` a time limit, and turns its errors into a ProxyFailure. The sockets of a failure are closed. */
async function attempt(
  use: ProxyUse,
  to: Destination,
  ms: number,
  work: (use: ProxyUse) => Promise<Socket>,
): Promise<Socket> {
  const sockets: Socket[] = [];
  let hasFailed = false;
  let timer: NodeJS.Timeout | undefined;
  const own = (socket: Socket): void => {
    use.own(socket);
    if (hasFailed) socket.destroy();
    else sockets.push(socket);
  };
  const late = new Promise<never>((_, reject) => {
    const message = failure(use.server, to, `did not answer within ${ms / 1000} s`);
    timer = setTimeout(() => reject(new ProxyFailure(message, "ETIMEDOUT", 504)), ms);
  });
  try {
    return await Promise.race([work({ ...use, own }), late]);
  } catch (error) {
    hasFailed = true;
    for (const socket of sockets) socket.destroy();
    if (error instanceof ProxyFailure) throw error;
    const code = systemCodeOf(error) ?? "EPROTO";
    const message = failure(use.server, to, `cannot be used (${code})`);
    throw new ProxyFailure(message, code === "ECONNREFUSED" ? code : "EHOSTUNREACH");
  } finally {
    clearTimeout(timer);
  }
}

async function httpTunnel(socket: Socket, use: ProxyUse, to: Destination): Promise<Buffer> {
  const path = formatHost(to);
  const headers = [["Host", path], ...authorizationOf(use)].flat() as never;
  const request = httpRequest({ createConnection: () => socket, method: "CONNECT", path, headers }).end();
  const [answer, , early] = await once(request, "connect");
  if (answer.statusCode < 200 || answer.statusCode > 299) throw refusalOf(use, to, answer);
  return early;
}

async function socksTunnel(socket: Socket, { server }: ProxyUse, to: Destination): Promise<Buffer> {
  const { SocksClient } = await import("socks");
  const { hostname: host, port, protocol, login } = server;
  await SocksClient.createConnection({
    command: "connect",
    existing_socket: socket,
    destination: { host: to.host, port: to.port },
    proxy: { host, port, type: protocol === "socks4" ? 4 : 5, userId: login?.username, password: login?.password },
  }).catch(({ message }) => {
    const what = /authentication/i.test(message) ? "did not accept the login" : "did not connect to it";
    throw new ProxyFailure(failure(server, to, what), "ECONNREFUSED");
  });
  // In the next turn, the library emits the bytes that came with the answer, and resumes the socket.
  const early: Buffer[] = [];
  const keep = (chunk: Buffer): number => early.push(chunk);
  socket.on("data", keep);
  await nextTurn();
  socket.off("data", keep);
  return Buffer.concat(early);
}

export const isSocks = ({ protocol }: ProxyServer): boolean => protocol.startsWith("socks");

/** A connection to the proxy itself, for a request about `to`. */
export const connectToProxy = (use: ProxyUse, to: Destination, timeLimitMs: number): Promise<Socket> =>
  attempt(use, to, timeLimitMs, reach);

export const tunnelThrough = (given: ProxyUse, to: Destination, timeLimitMs: number): Promise<Socket> =>
  attempt(given, to, timeLimitMs, async (use) => {
    const socket = await reach(use);
    const early = await (isSocks(use.server) ? socksTunnel : httpTunnel)(socket, use, to);
    socket.pause();
    if (early.length > 0 && socket.readable) socket.unshift(early);
    return socket;
  });
