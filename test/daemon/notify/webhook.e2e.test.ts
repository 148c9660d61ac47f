import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { expect, test, vi } from "vitest";
import { onCleanup } from "../../support/cleanup.js";
import { SOURCES, site } from "../../support/daemon/site.js";

const PATIENCE = { timeout: 30_000 };
const TOKEN = "dropped-0123456789-value";

async function siteWithWebhook(respond = (response) => response.end("ok")) {
  const posts = [];
  const server = createServer(async (request, response) => {
    posts.push({ url: request.url, headers: request.headers, body: await json(request) });
    respond(response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => server.close().closeAllConnections();
  onCleanup(close);
  const url = `http://me:hush-1@127.0.0.1:${server.address().port}/services/hush-2?auth=hush-3`;
  const place = site({ files: SOURCES, policy: `approval.webhook = "${url}"\n`, env: { API_TOKEN: TOKEN } });
  const log = () => readFileSync(join(place.gate, "daemon.log"), "utf8");
  return { place, posts, close, log, agent: await place.connect() };
}

test.concurrent("a webhook announces a request in a format for Slack and for ntfy, redacted", async () => {
  const { posts, agent } = await siteWithWebhook();
  const { approval_id } = await agent.run(`rm -rf src # ${TOKEN}`);
  await vi.waitFor(() => expect(posts).toHaveLength(1), PATIENCE);
  const [{ url, headers, body }] = posts;
  expect(url).toBe("/services/hush-2?auth=hush-3");
  expect(headers).toMatchObject({ "content-type": "application/json", "x-template": "yes", "x-message": "{{.text}}" });
  expect(headers.authorization).toBe(`Basic ${btoa("me:hush-1")}`);
  expect(body).toMatchObject({ mrkdwn: false, unfurl_links: false });
  expect(body.text).toMatch(new RegExp(`rm -rf src.*REDACTED.*\\nRequest ${approval_id}`));
  expect(body.text).not.toContain(TOKEN);
  expect(headers["x-click"]).toMatch(new RegExp(`^http://127.0.0.1:\\d+/[#/a-z]*${approval_id}$`));
  expect(body.text).toContain(headers["x-click"]);
});

test.concurrent("a burst of requests goes into few messages, which count them all", async () => {
  const { posts, agent } = await siteWithWebhook();
  await agent.run("true");
  for (let count = 0; count < 8; count++) await agent.run(`rm -rf src # ${count}`);
  const requestsIn = ({ body }) =>
    body.text.match(/^Request /gm).length + Number(/And (\d+) more/.exec(body.text)?.[1] ?? 0);
  await vi.waitFor(() => expect(posts.reduce((sum, post) => sum + requestsIn(post), 0)).toBe(8), PATIENCE);
  expect(posts.length).toBeLessThan(5);
});

test.concurrent.for([
  ["hangs", () => {}, "no answer in 5 s"],
  ["fails", (response) => response.writeHead(500).end("/services/hush-2"), "answered 500"],
  ["redirects", (response) => response.writeHead(307, { location: "/other" }).end(), "answered 307"],
  ["is down", undefined, "ECONNREFUSED"],
])("a webhook that %s delays nothing, and is logged without its secret", async ([, respond, cause]) => {
  const { place, agent, close, log, posts } = await siteWithWebhook(respond);
  if (!respond) close();
  const held = await agent.run("rm -rf src");
  await place.cli(["approve", held.approval_id]);
  expect([(await agent.confirm(held)).status, place.has("src")]).toEqual(["done", false]);
  await vi.waitFor(() => expect(log()).toContain(cause), PATIENCE);
  expect(log() + JSON.stringify(place.records())).not.toContain("hush");
  expect(posts.length).toBeLessThan(2);
});
