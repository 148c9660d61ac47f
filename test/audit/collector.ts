import { execFileSync } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { PACKAGE_ROOT } from "../../src/common/package-info.js";

export const wholeLog = (folder) =>
  readdirSync(folder)
    .filter((name) => name.endsWith(".jsonl"))
    .sort()
    .map((name) => readFileSync(join(folder, name), "utf8"))
    .map((content) => content.slice(0, content.lastIndexOf("\n") + 1))
    .join("");

export const rebuildLog = (folder, input) =>
  execFileSync("sh", [join(PACKAGE_ROOT, "audit/recipes/rebuild-log.sh"), folder], { input });

/** A collector on loopback. `answer` gives a status, or nothing to leave the request hanging. */
export async function collector(answer = () => 204) {
  const events = new EventEmitter();
  const requests = [];
  const it = { answer, requests, taken: "" };
  const server = createServer(async (request, response) => {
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
  onTestFinished(() => down().then(() => undefined));
  async function until(isDone) {
    while (!isDone()) await once(events, "request");
  }
  return Object.assign(it, { url: `http://127.0.0.1:${port}/ingest`, down, up: () => listen(port), until });
}
