// The proxy's half of the token broker, between real clients and servers on loopback.
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { connect as connectHttp2, createSecureServer } from "node:http2";
import { Agent, createServer as createHttpsServer, request } from "node:https";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { connect as connectTls, createServer as createTlsServer } from "node:tls";
import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";
import { expect, test, vi } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { GIT_PLACEHOLDER } from "../../../src/credentials/tokens/interception.js";
import { authorityIn } from "../../../src/credentials/tokens/trust/authority.js";
import {
  authorityCertificate,
  hostCertificate,
  keyPemOf,
  newKey,
} from "../../../src/credentials/tokens/trust/certificates.js";
import { intercept } from "../../../src/network/tokens/intercept.js";
import { TokenLeases } from "../../../src/network/tokens/token-leases.js";
import { onCleanup } from "../../support/cleanup.js";
import { scratchFolder } from "../../support/scratch.js";

const HOST = "api.test";
const [S, P] = ["made-up-Secret-a1b2c3", "ptygate_placeholder_1"];
const STARS = "*".repeat(S.length);
const BEARER = { authorization: `Bearer ${P}` };
const basic = (login) => `Basic ${Buffer.from(login).toString("base64")}`;
const [caKey, hostKey] = [newKey(), newKey()];
const identityOf = (name) => ({ key: keyPemOf(hostKey), cert: hostCertificate(caKey, hostKey, [name]) });

async function listen(server) {
  const sockets = [];
  await once(
    server.on("connection", (socket) => sockets.push(socket.on("error", () => {}))).listen(0, "127.0.0.1"),
    "listening",
  );
  onCleanup(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  return { port: server.address().port, sockets };
}

/** `server` is a request handler, or a server. */
async function proxied(server, requestToken = async () => ({ value: S })) {
  const folder = scratchFolder();
  const { file: authorityFile, certificate } = await authorityIn(folder);
  const rootsFile = join(scratchFolder(), "roots.pem");
  writeFileSync(rootsFile, authorityCertificate(caKey));
  const host = await listen(typeof server === "function" ? createHttpsServer(identityOf(HOST), server) : server);
  const [asked, explained] = [[], []];
  const common = {
    ...{ host: HOST, port: 443, pid: 1, leases: new TokenLeases() },
    interception: { authorityFile, rootsFile, placeholders: [P, GIT_PLACEHOLDER], plainPlaceholders: [] },
    dial: async () => connect({ port: host.port, host: "127.0.0.1", noDelay: true }),
    explain: async (sentence) => void explained.push(sentence),
    requestToken: (one, signal) => asked.push(one) && requestToken(signal),
  };
  const { port } = await listen(
    createServer({ allowHalfOpen: true, noDelay: true }, (socket) =>
      socket.once("data", async (head) => {
        socket.pause().unshift(head);
        if (!(await intercept({ ...common, socket, head }))) socket.destroy();
      }),
    ),
  );
  const options = { host: "127.0.0.1", port, servername: HOST, ca: certificate };
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  onCleanup(() => agent.destroy());
  const start = (headers = BEARER, more = {}) =>
    request({ ...options, agent, headers: { host: HOST, ...headers }, ...more });
  async function send(headers, { body, ...more } = {}) {
    const [response] = await once(start(headers, more).end(body), "response");
    return Object.assign(response, { body: await buffer(response) });
  }
  return { options, start, send, asked, explained, hostSockets: host.sockets };
}

async function recorded(requestToken) {
  const seen = [];
  const handler = async (incoming, response) => {
    seen.push({ url: incoming.url, ...incoming.headers, body: await text(incoming) });
    response.end();
  };
  return { seen, ...(await proxied(handler, requestToken)) };
}

test.each([
  ["authorization", `Bearer ${P}`, `Bearer ${S}`],
  ["authorization", `token ${P}`, `token ${S}`],
  ["authorization", basic(`ann:${P}`), basic(`ann:${S}`)],
  ["authorization", basic(`${P}:`), basic(`${S}:`)],
  ["x-api-key", P, S],
  ["private-token", P, S],
  ["authorization", basic("ann:own"), basic("ann:own")],
  ["authorization", "Bearer ptygate_placeholder_2", "Bearer ptygate_placeholder_2"],
  ["user-agent", P, P],
  ["x-amz-meta-key", P, P],
])("%s: %s arrives as %s, and URL and body as they were", async (name, sent, arrived) => {
  const { send, seen } = await recorded();
  await send({ [name]: sent }, { method: "POST", path: `/?key=${P}`, body: P });
  expect(seen).toMatchObject([{ [name]: arrived, url: `/?key=${P}`, body: P }]);
});

test("git's placeholder becomes the login for its user and repository", async () => {
  const { send, seen, asked } = await recorded(async () => ({ username: "ann", value: S }));
  await send({ authorization: basic(`bob:${GIT_PLACEHOLDER}`) }, { path: "/team/x/info/refs?service=git-upload-pack" });
  expect(asked).toMatchObject([{ username: "bob", repository: "team/x", isDownload: false }]);
  expect(seen[0].authorization).toBe(basic(`ann:${S}`));
});

test.each([
  ["GET", "/a", {}, true],
  ["POST", "/npm/-/npm/v1/security/advisories/bulk", {}, true],
  ["PUT", "/a", {}, false],
  ["POST", "/a?/-/npm/v1/security/audits", {}, false],
  ["GET", "/a?_method=DELETE", {}, false],
  ["GET", "/a", { "x-http-method-override": "DELETE" }, false],
])("%s %s with %j is a download: %s", async (method, path, headers, isDownload) => {
  const { send, asked } = await recorded();
  await send({ ...BEARER, ...headers }, { method, path });
  expect(asked).toMatchObject([{ isDownload }]);
});

test.each([
  [{ host: "other.test" }, "/"],
  [{ host: `${HOST}:8443` }, "/"],
  [{ host: `${HOST}@other.test` }, "/"],
  [{}, "https://other.test/"],
])("a request with %j for %s is not sent", async (headers, path) => {
  const { send, seen, asked } = await recorded();
  expect((await send({ ...BEARER, ...headers }, { path })).statusCode).toBe(421);
  expect([seen, asked]).toEqual([[], []]);
});

test.each([
  [async () => ({ refusal: "No." }), "was not sent. No."],
  [() => Promise.reject(new Error("closed")), "The daemon gave no answer"],
  [async () => ({ value: "a\r\nx: y" }), "control character"],
])("a token that cannot be had fails the request with the reason", async (requestToken, reason) => {
  const { send, seen } = await recorded(requestToken);
  const { statusCode, body } = await send(BEARER, { method: "PUT", body: Buffer.alloc(1 << 20) });
  expect([statusCode, JSON.parse(body).error, seen]).toEqual([403, expect.stringContaining(reason), []]);
  expect((await send({})).statusCode).toBe(200);
});

test("a question is withdrawn when its program has gone", async () => {
  const signals = [];
  const { start } = await recorded((signal) => new Promise(() => signals.push(signal)));
  const outgoing = start()
    .on("error", () => {})
    .end();
  await vi.waitUntil(() => signals.length > 0, 10_000);
  outgoing.destroy();
  await once(signals[0], "abort");
  expect(signals).toHaveLength(1);
});

test("requests share a connection and a lease, and a connection that the host closed is opened again", async () => {
  const { send, seen, asked, hostSockets } = await recorded();
  vi.useFakeTimers({ toFake: ["setTimeout"] });
  onCleanup(() => vi.useRealTimers());
  for (const _ of [1, 2, 3]) await send();
  expect([hostSockets.length, asked.length]).toEqual([1, 1]);
  vi.advanceTimersByTime(1000);
  await send();
  expect([seen.length, asked.length]).toEqual([4, 2]);
  const closing = await proxied((_, response) => response.setHeader("connection", "close").end("a"));
  for (const _ of [1, 2]) expect(String((await closing.send()).body)).toBe("a");
  expect(closing.hostSockets).toHaveLength(2);
});

const rawRequest = (path, ...lines) => [`GET ${path} HTTP/1.1`, `Host: ${HOST}`, ...lines, "", ""].join("\r\n");

test("pipelined requests reach the host in their order, so a later download cannot block an earlier one", async () => {
  const paths = [];
  const { options } = await proxied(({ url }, response) => paths.push(url) && response.end(Buffer.alloc(1 << 20)));
  const socket = connectTls(options);
  socket.write(rawRequest("/1", "If-None-Match: a", "Accept: b") + rawRequest("/2", "Connection: close"));
  expect((await buffer(socket)).length).toBeGreaterThan(2 << 20);
  expect(paths).toEqual(["/1", "/2"]);
});

test("a WebSocket's request cannot announce a body, as which the host would take the next request", async () => {
  const { options, seen } = await recorded();
  const socket = connectTls(options);
  socket.write(rawRequest("/", "Connection: upgrade", "Upgrade: websocket", "Content-Length: 100"));
  expect(await text(socket)).toMatch(/^HTTP\/1.1 200/);
  expect(seen[0]["content-length"]).toBeUndefined();
});

test("a short password stays masked, however many user names are tried beside it", async () => {
  const logins = [];
  const { send } = await proxied(
    ({ headers }, response) => logins.push(headers.authorization) && response.end(logins[0]),
    async () => ({ value: "short" }),
  );
  for (const user of "abcdefghijkl") await send({ authorization: basic(`${user}:${P}`) });
  expect(String((await send({})).body)).toMatch(/^Basic \*+$/);
});

test("a host with another's certificate gets nothing", async () => {
  const handler = vi.fn();
  const { send, explained } = await proxied(createHttpsServer(identityOf("other.test"), handler));
  await expect(send()).rejects.toThrow();
  expect(explained).toEqual([expect.stringContaining(`No token is sent to ${HOST}`)]);
  expect(handler).not.toHaveBeenCalled();
});

const COMPRESSIONS = { identity: Buffer.from, gzip: gzipSync, deflate: deflateSync, br: brotliCompressSync };

test.each(Object.keys(COMPRESSIONS))("an echo in %s is masked, also in a later response", async (coding) => {
  const { send } = await proxied(({ headers }, response) => {
    response.writeHead(200, S, { "content-encoding": coding, "x-echo": S, "x-offer": headers["accept-encoding"] });
    for (const byte of COMPRESSIONS[coding](`<${S}>`)) response.write(Buffer.of(byte));
    response.end();
  });
  for (const first of [BEARER, {}]) {
    const { body, statusMessage, headers } = await send({ ...first, "accept-encoding": `zstd, ${coding}` });
    expect([String(body), statusMessage, headers["x-echo"], headers["x-offer"]]).toEqual([
      `<${STARS}>`,
      STARS,
      STARS,
      coding,
    ]);
  }
});

test("a compression that was not asked for arrives as it is, unless it has a token or cannot be read", async () => {
  const archive = gzipSync(Buffer.concat([randomBytes(300_000), Buffer.alloc(3_000_000)]));
  const bodies = { "/archive": archive, "/echo": gzipSync(S) };
  const { send } = await proxied(({ url }, response) =>
    response.setHeader("content-encoding", url in bodies ? "gzip" : "zstd").end(bodies[url] ?? S),
  );
  expect((await send(BEARER, { path: "/archive" })).body.equals(archive)).toBe(true);
  await expect(send(BEARER, { path: "/echo" })).rejects.toThrow();
  expect((await send()).statusCode).toBe(502);
});

test("Git LFS gets its own header back in place of the real one", async () => {
  const { send } = await proxied(({ headers }, response) =>
    response.setHeader("content-type", "application/vnd.git-lfs+json").end(`${headers.authorization} ${S}`),
  );
  expect(String((await send({ authorization: basic(`a:${P}`) })).body)).toBe(`${basic(`a:${P}`)} ${STARS}`);
});

test("a large upload waits for 100 Continue, and comes back intact", async () => {
  const bytes = randomBytes(8 << 20);
  const digest = (data) => createHash("sha1").update(data).digest("hex");
  const { start } = await proxied((incoming, response) => incoming.pipe(response));
  const outgoing = start({ ...BEARER, expect: "100-continue", "content-length": bytes.length }, { method: "PUT" });
  await once(outgoing, "continue");
  const [response] = await once(outgoing.end(bytes), "response");
  expect(digest(await buffer(response))).toBe(digest(bytes));
});

test("an event stream is not delayed, and a cut one does not pass for complete", async () => {
  let open;
  const { start } = await proxied((_, response) => {
    open = response;
    open.flushHeaders();
  });
  const [response] = await once(start().end(), "response");
  open.write("data: made\n\n");
  expect(String((await once(response, "data"))[0])).toBe("data: made\n\n");
  open.destroy();
  await expect(buffer(response)).rejects.toThrow("aborted");
});

test("a WebSocket gets the token, and its messages are masked", async () => {
  const server = createHttpsServer(identityOf(HOST));
  new WebSocketServer({ server, perMessageDeflate: { threshold: 0 } }).on("connection", (socket, { headers }) =>
    socket.on("message", (data) => socket.send(`${data} ${headers.authorization === `Bearer ${S}`} ${S}`)),
  );
  const { options } = await proxied(server);
  const socket = new WebSocket(`wss://127.0.0.1:${options.port}`, { ...options, headers: { host: HOST, ...BEARER } });
  onCleanup(() => socket.terminate());
  await once(socket, "open");
  socket.send("hello");
  expect(String((await once(socket, "message"))[0])).toBe(`hello true ${STARS}`);
});

test("another upgrade is served as a plain request", async () => {
  const { send, seen } = await recorded();
  await send({ ...BEARER, connection: "upgrade", upgrade: "h2c" }, { method: "POST", body: "a" });
  await send();
  expect(seen).toMatchObject([{ authorization: `Bearer ${S}`, body: "a" }, { body: "" }]);
  expect(seen[0].upgrade).toBeUndefined();
});

test.each([
  "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: other\r\n\r\n",
  "HTTP/1.1 200 OK\r\nContent-Length: a\r\n\r\n",
  "HTTP/1.1 099 Low\r\nContent-Length: 0\r\n\r\n",
  `nonsense ${S}`,
])("the answer %j breaks the connection", async (answer) => {
  const serve = (socket) => socket.on("error", () => {}).once("data", () => socket.write(answer));
  const { send } = await proxied(createTlsServer(identityOf(HOST), serve));
  await expect(send()).rejects.toThrow("socket hang up");
});

test("a client with only HTTP/2 gets the token, masked trailers and refusals", async () => {
  const server = createSecureServer(identityOf(HOST), async (incoming, response) => {
    response.addTrailers({ "grpc-message": S });
    response.end(`${await text(incoming)} ${incoming.headers.authorization === `Bearer ${S}`} ${S}`);
  });
  const { options } = await proxied(server);
  const session = connectHttp2(`https://${HOST}`, {
    createConnection: () => connectTls({ ...options, ALPNProtocols: ["h2"] }),
  });
  onCleanup(() => session.on("error", () => {}).destroy());
  const stream = session.request({ ":method": "POST", te: "trailers", ...BEARER }).end("hello");
  const [body, [trailers]] = await Promise.all([text(stream), once(stream, "trailers")]);
  expect([body, trailers["grpc-message"]]).toEqual([`hello true ${STARS}`, STARS]);
  expect((await once(session.request({ ":authority": "other.test", ...BEARER }), "response"))[0][":status"]).toBe(421);
});

test("a trailer that Node refuses to send ends only its own stream", async () => {
  const frame = (type, flags, stream, bytes = []) =>
    Buffer.from([0, 0, bytes.length, type, flags, 0, 0, 0, stream, ...bytes]);
  const trailer = Buffer.from("\0\x0ehttp2-settings\x01a");
  const serve = (socket) =>
    socket
      .on("error", () => {})
      .on("data", (bytes) => {
        // The request's own frame ends its stream and its headers.
        if (bytes.includes(Buffer.of(1, 5, 0, 0, 0, 1)))
          socket.write(Buffer.concat([frame(1, 4, 1, [0x88]), frame(1, 5, 1, trailer)]));
      })
      .write(frame(4, 0, 0));
  const { options } = await proxied(createTlsServer({ ...identityOf(HOST), ALPNProtocols: ["h2"] }, serve));
  const session = connectHttp2(`https://${HOST}`, {
    createConnection: () => connectTls({ ...options, ALPNProtocols: ["h2"] }),
  });
  onCleanup(() => session.on("error", () => {}).destroy());
  await expect(text(session.request(BEARER))).rejects.toThrow("NGHTTP2_INTERNAL_ERROR");
});

test.each(["", "* OK "])("another protocol over TLS, with the greeting %j, passes with no token", async (greeting) => {
  const { options } = await proxied(
    createTlsServer(identityOf(HOST), (socket) =>
      socket
        .on("error", () => {})
        .once("data", (data) => socket.end(data))
        .write(greeting),
    ),
  );
  const socket = connectTls(options);
  if (greeting) await once(socket, "readable");
  socket.write(`AUTH ${P}\r\n`);
  expect(await text(socket)).toBe(`${greeting}AUTH ${P}\r\n`);
});
