// The egress proxy's half of the token broker. Import this file lazily: it loads TLS, HTTP and certificate code.
import { once } from "node:events";
import { isIP, type Socket } from "node:net";
import { pipeline } from "node:stream/promises";
import { checkServerIdentity, connect, createServer, type TLSSocket } from "node:tls";
import { messageOf, systemCodeOf } from "../../common/errors.js";
import { ellipsize } from "../../common/text/format.js";
import { printable } from "../../common/text/printable.js";
import { Http1Relay } from "./http1-relay.js";
import { relayHttp2 } from "./http2-relay.js";
import { clientContext, identityFor, namesOf } from "./tls-contexts.js";
import type { TokenTunnel } from "./tunnel.js";

const TLS_HANDSHAKE = 0x16;
const HANDSHAKE_MS = 30_000;
const MAX_REASON_CHARS = 200;
const REQUEST_LINE = /^(?:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|TRACE|[A-Z-]+(?= \S+ HTTP\/1))(?: |$)/;

const ignore = (): void => undefined;
const isHttp = (bytes: Buffer): boolean => REQUEST_LINE.test(bytes.toString("latin1", 0, 8192));

async function handshake(socket: TLSSocket): Promise<TLSSocket> {
  const timer = setTimeout(() => socket.destroy(new Error("the TLS handshake timed out")), HANDSHAKE_MS);
  const closed = once(socket, "close").then(() => Promise.reject(new Error("the connection was closed")));
  await Promise.race([once(socket.on("error", ignore), "secureConnect"), closed]).finally(() => clearTimeout(timer));
  return socket;
}

/** The program's end, decrypted. HTTP/2 is chosen only if it offers nothing else. */
function acceptTls({ socket, host, interception }: TokenTunnel): Promise<TLSSocket> {
  const server = createServer({
    ...identityFor(interception.authorityFile, host),
    ca: [],
    handshakeTimeout: HANDSHAKE_MS,
    ALPNCallback: ({ protocols }) => ["http/1.1", "http/1.0", "h2"].find((one) => protocols.includes(one)),
  });
  return new Promise((resolve, reject) => {
    server.on("secureConnection", (client) => resolve(client.on("error", () => client.destroy())));
    server.on("tlsClientError", reject).emit("connection", socket);
  });
}

async function connectTls({ host, dial, interception }: TokenTunnel, protocol?: "h2"): Promise<TLSSocket> {
  const secureContext = clientContext(interception.rootsFile);
  const socket = connect({
    socket: await dial(),
    secureContext,
    // Explicit, since NODE_TLS_REJECT_UNAUTHORIZED would change the default.
    rejectUnauthorized: true,
    servername: isIP(host) ? undefined : host,
    ALPNProtocols: protocol && [protocol],
    checkServerIdentity(_name, certificate): Error | undefined {
      const errors = namesOf(host).map((name) => checkServerIdentity(name, certificate));
      return errors.every(Boolean) ? errors[0] : undefined;
    },
  });
  return handshake(socket);
}

/** The bytes with which the program starts, left unread. Undefined if the host speaks first, as none does in HTTP. */
async function firstBytes(client: Socket, host: Socket): Promise<Buffer | undefined> {
  const done = new AbortController();
  const { signal } = done;
  const spoke = (socket: Socket): Promise<unknown> =>
    Promise.race([once(socket, "readable", { signal }), once(socket, "close", { signal })]);
  const hostSpoke = spoke(host).then(() => host.readableLength > 0 || new Promise(ignore));
  await Promise.race([spoke(client), hostSpoke]).finally(() => done.abort());
  const bytes: Buffer | null = client.read();
  if (bytes) client.unshift(bytes);
  return bytes ?? undefined;
}

async function terminate(tunnel: TokenTunnel, host: TLSSocket): Promise<void> {
  tunnel.socket.once("close", () => host.destroy());
  const client = await acceptTls(tunnel).catch(async (error) => {
    if (/UNKNOWN_CA|BAD_CERTIFICATE|CERTIFICATE_UNKNOWN/.test(systemCodeOf(error) ?? "")) {
      const why = "It has its own list of CAs, and must be told to use the file that SSL_CERT_FILE names.";
      await tunnel.explain(
        `A program rejected the certificate with which ptygate adds tokens for ${tunnel.host}. ${why}`,
      );
    }
    throw error;
  });
  if (client.alpnProtocol === "h2") {
    host.destroy();
    const second = await connectTls(tunnel, "h2");
    return client.destroyed ? void second.destroy() : relayHttp2(tunnel, client, second);
  }
  const first = client.alpnProtocol ? undefined : await firstBytes(client, host);
  if (!client.alpnProtocol && !(first && isHttp(first))) {
    for (const socket of [client, host]) socket.setMaxListeners(0);
    return void (await Promise.all([pipeline(client, host), pipeline(host, client)]));
  }
  const unused = [host];
  const next = async (): Promise<Socket> => (unused.pop()?.writable ? host : connectTls(tunnel));
  new Http1Relay(tunnel, true, client, next).start();
}

/**
 * Takes the connection over. Returns false, with nothing more read from it or written to it, if no token can be added.
 * The caller then relays it unchanged, so that the program sees the host's own certificate or failure.
 */
export async function intercept(tunnel: TokenTunnel): Promise<boolean> {
  const { socket, head } = tunnel;
  if (head[0] !== TLS_HANDSHAKE) {
    if (!isHttp(head)) return false;
    new Http1Relay(tunnel, false, socket, tunnel.dial).start();
    return true;
  }
  const host = await connectTls(tunnel).catch((error) => {
    const why = ellipsize(printable(messageOf(error)), MAX_REASON_CHARS);
    return tunnel.explain(`No token is sent to ${tunnel.host}, since ptygate could not verify it: ${why}.`);
  });
  if (!host) return false;
  const close = (): void => {
    host.destroy();
    socket.destroy();
  };
  if (socket.destroyed) close();
  else terminate(tunnel, host).catch(close);
  return true;
}
