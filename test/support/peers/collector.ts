import { execFileSync } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { onCleanup } from "../cleanup.js";
import { scratchFolder } from "../scratch.js";

export const wholeLog = (folder) =>
  readdirSync(folder)
    .filter((name) => name.endsWith(".jsonl"))
    .sort()
    .map((name) => readFileSync(join(folder, name), "utf8"))
    .map((content) => content.slice(0, content.lastIndexOf("\n") + 1))
    .join("");

/** Self-signed. `file` is what a client must trust. */
export function throwawayCertificate(address) {
  const folder = scratchFolder();
  const [keyFile, file] = [join(folder, "key.pem"), join(folder, "certificate.pem")];
  const subject = ["-subj", "/CN=collector", "-addext", `subjectAltName=IP:${address}`];
  const make = ["req", "-x509", "-newkey", "ed25519", "-nodes", "-days", "1", "-keyout", keyFile, "-out", file];
  execFileSync("openssl", [...make, ...subject], { stdio: "pipe" });
  return { file, key: readFileSync(keyFile), cert: readFileSync(file) };
}

/** A collector on loopback. `answer` gives a status, or undefined to leave the request hanging. */
export async function collector(answer = () => 204, certificate = undefined) {
  const events = new EventEmitter();
  const requests = [];
  const it = { answer, requests, taken: "" };
  const server = (certificate ? createTlsServer : createServer)({ ...certificate }, async (request, response) => {
    const body = await text(request).catch(() => undefined);
    if (body === undefined) return;
    const seen = { body, headers: request.headers, url: request.url, at: performance.now() };
    requests.push(seen);
    const status = it.answer(seen, response);
    if (status < 300) it.taken += body;
    if (status) response.writeHead(status).end();
    events.emit("request");
  });
  const listen = (port) => once(server.listen(port, "127.0.0.1"), "listening");
  await listen(0);
  const { port } = server.address();
  const down = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  onCleanup(() => down().then(() => undefined));
  async function until(isDone) {
    while (!isDone()) await once(events, "request");
  }
  return Object.assign(it, {
    url: `${certificate ? "https" : "http"}://127.0.0.1:${port}/ingest`,
    down,
    up: () => listen(port),
    until,
  });
}
