// Asks an OAuth token endpoint, from the daemon, with the user's own CAs and proxy. Import this file lazily.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type IncomingMessage, request } from "node:http";
import { connect as connectTcp, isIP, type Socket } from "node:net";
import { connect as connectTls, createSecureContext, rootCertificates } from "node:tls";
import { tryOrUndefined } from "../../../common/errors.js";
import { isLoopback } from "../../../common/loopback.js";
import { isTable, type Table } from "../../../common/plain-object.js";
import { textAt } from "../../../common/tree-paths.js";
import type { CredentialOwner } from "../../../credentials/broker.js";
import { UserAuthorities } from "../../../credentials/tokens/trust/user-authorities.js";
import { noProxyMatcher } from "../../../network/corporate-proxy/no-proxy.js";
import { tunnelThrough } from "../../../network/corporate-proxy/proxy-client.js";
import { userProxiesOf } from "../../../network/corporate-proxy/user-proxies.js";

/** Long, since giving up on a request that has arrived loses the new refresh token. */
const TIMEOUT_MS = 120_000;
const MAX_ANSWER_BYTES = 256 * 1024;

async function dial(owner: CredentialOwner, url: URL, own: (socket: Socket) => void): Promise<Socket> {
  const isTls = url.protocol === "https:";
  const to = { host: url.hostname.replace(/^\[|\]$/g, ""), port: Number(url.port) || (isTls ? 443 : 80) };
  const ca = [...rootCertificates, readFileSync(new UserAuthorities(owner, []).writeRoots(), "utf8")];
  const secureContext = createSecureContext({ ca });
  const { settings } = userProxiesOf(owner);
  const isDirect = !settings || !isTls || isLoopback(url.hostname) || noProxyMatcher(settings.noProxy)(to);
  const server = isDirect ? undefined : settings.routes.https;
  if (server && "badSource" in server) throw new Error(`${server.badSource} is not the URL of a proxy`);
  const socket = server
    ? await tunnelThrough({ server, own, trustedCas: async () => secureContext }, to, TIMEOUT_MS)
    : connectTcp(to);
  own(socket);
  if (!isTls) return socket;
  const servername = isIP(to.host) ? undefined : to.host;
  return connectTls({ socket, host: to.host, servername, secureContext, rejectUnauthorized: true });
}

/** Follows no redirect. An error's message has no token. */
export async function requestTokens(
  owner: CredentialOwner,
  address: string,
  encoding: "json" | "form",
  fields: Readonly<Record<string, string>>,
): Promise<Table> {
  const url = new URL(address);
  const sockets: Socket[] = [];
  try {
    const socket = await dial(owner, url, (one) => sockets.push(one.on("error", () => undefined)));
    const body = encoding === "json" ? JSON.stringify(fields) : String(new URLSearchParams(fields));
    const headers = {
      Host: url.host,
      Accept: "application/json",
      "User-Agent": "ptygate",
      "Content-Type": encoding === "json" ? "application/json" : "application/x-www-form-urlencoded",
      "Content-Length": Buffer.byteLength(body),
    };
    const options = { method: "POST", path: url.pathname + url.search, signal: AbortSignal.timeout(TIMEOUT_MS) };
    const sent = request({ ...options, headers, createConnection: () => socket }).on("error", () => undefined);
    const [response] = (await once(sent.end(body), "response")) as [IncomingMessage];
    let text = "";
    for await (const chunk of response.setEncoding("utf8")) {
      text += chunk;
      if (text.length > MAX_ANSWER_BYTES) break;
    }
    const answer: unknown = tryOrUndefined(() => JSON.parse(text));
    if (response.statusCode === 200 && isTable(answer) && textAt(answer, ["access_token"])) return answer;
    throw new Error(`${url.host} answered with status ${response.statusCode} and no token`);
  } finally {
    for (const socket of sockets) socket.destroy();
  }
}
