// The server's side of SOCKS 5 (RFC 1928), up to the request.
import type { Socket } from "node:net";
import { peek } from "./http-forwarding.js";

export const SOCKS_VERSION = 5;
export const SOCKS_REPLY = { connected: 0, notAllowed: 2, unreachable: 4, unsupported: 7 } as const;

const [NO_LOGIN, PASSWORD] = [0, 2];
const CONNECT = 1;
const [IPV4, NAME, IPV6] = [1, 3, 4];

export interface SocksRequest {
  /** `host:port`, unchecked. Undefined for any command but CONNECT. */
  readonly authority?: string;
  readonly login?: { readonly username: string; readonly password: string };
}

export const socksReply = (code: number): Buffer => Buffer.of(SOCKS_VERSION, code, 0, IPV4, 0, 0, 0, 0, 0, 0);

/** Leaves what follows unread. Rejects if the socket ends first. */
async function take(socket: Socket, length: number): Promise<Buffer> {
  let bytes = Buffer.alloc(0);
  while (bytes.length < length) {
    if (!(await peek(socket))) throw new Error("the SOCKS request is incomplete");
    bytes = Buffer.concat([bytes, socket.read(Math.min(socket.readableLength, length - bytes.length))]);
  }
  return bytes;
}

export async function readSocksRequest(socket: Socket): Promise<SocksRequest> {
  const vector = async (): Promise<Buffer> => take(socket, (await take(socket, 1)).readUInt8());
  await take(socket, 1);
  const method = (await vector()).includes(PASSWORD) ? PASSWORD : NO_LOGIN;
  socket.write(Buffer.of(SOCKS_VERSION, method));
  let login: SocksRequest["login"];
  if (method === PASSWORD) {
    await take(socket, 1);
    login = { username: (await vector()).toString(), password: (await vector()).toString() };
    // The real proxy checks it.
    socket.write(Buffer.of(1, 0));
  }
  const [version, command, , type] = await take(socket, 4);
  let host: string;
  if (type === IPV4) host = (await take(socket, 4)).join(".");
  else if (type === IPV6) host = `[${(await take(socket, 16)).toString("hex").replace(/.{4}\B/g, "$&:")}]`;
  else if (type === NAME) host = (await vector()).toString("latin1");
  else return {};
  const port = (await take(socket, 2)).readUInt16BE();
  return version === SOCKS_VERSION && command === CONNECT ? { authority: `${host}:${port}`, login } : {};
}
