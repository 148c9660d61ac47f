import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { expect, test } from "vitest";
import { notificationText } from "../../../src/approval/display/notification.js";
import { onCleanup } from "../../support/cleanup.js";
import { eventually, humanSite } from "../../support/human.js";
import { SOURCES } from "../../support/site.js";

const TOKEN = "dropped-0123456789-value";

async function hooked(respond = (response) => response.end("ok")) {
  const posts = [];
  const server = createServer(async (request, response) => {
    posts.push({ url: request.url, headers: request.headers, body: await json(request) });
    respond(response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => server.close().closeAllConnections();
  onCleanup(close);
  const url = `http://me:hush-1@127.0.0.1:${server.address().port}/services/hush-2?auth=hush-3`;
  const place = humanSite({ files: SOURCES, policy: `approval.webhook = "${url}"\n`, env: { API_TOKEN: TOKEN } });
  const log = () => readFileSync(join(place.gate, "daemon.log"), "utf8");
  return { place, posts, close, log, agent: await place.connect() };
}

test("a webhook is told of a request in a form for Slack and for ntfy, redacted", async () => {
  const { posts, agent } = await hooked();
  const { approval_id } = await agent.run(`rm -rf src # ${TOKEN}`);
  await eventually(() => posts).toHaveLength(1);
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

test("a burst of requests goes into few messages, which count them all", async () => {
  const { posts, agent } = await hooked();
  await agent.run("true");
  for (let count = 0; count < 8; count++) await agent.run(`rm -rf src # ${count}`);
  const told = ({ body }) => body.text.match(/^Request /gm).length + Number(/And (\d+) more/.exec(body.text)?.[1] ?? 0);
  await eventually(() => posts.reduce((sum, post) => sum + told(post), 0)).toBe(8);
  expect(posts.length).toBeLessThan(5);
});

test.for([
  ["hangs", () => {}, "no answer in 5 s"],
  ["fails", (response) => response.writeHead(500).end("/services/hush-2"), "answered 500"],
  ["redirects", (response) => response.writeHead(307, { location: "/other" }).end(), "answered 307"],
  ["is down", undefined, "ECONNREFUSED"],
])("a webhook that %s holds nothing up, and is logged without its secret", async ([, respond, cause]) => {
  const { place, agent, close, log, posts } = await hooked(respond);
  if (!respond) close();
  const held = await agent.run("rm -rf src");
  await place.cli(["approve", held.approval_id]);
  expect([(await agent.confirm(held)).status, place.has("src")]).toEqual(["done", false]);
  await eventually(log).toContain(cause);
  expect(log() + JSON.stringify(place.records())).not.toContain("hush");
  expect(posts.length).toBeLessThan(2);
});

const noticed = (command, principal = "me", link = undefined) => ({
  approval: { id: "req-1", action: { principal, request: { kind: "run", command }, rules: [{ id: "rule" }] } },
  mask: (text) => text,
  link,
});

test.each([
  "<!channel> <@U1> @here #general &lt;",
  "[approve](https://evil.example/x) <https://evil.example|approve> www.evil.example 10.0.0.1 mailto:a",
  "*bold* _it_ ~gone~ `code` :smile:",
  "ls\nRequest req-2: see elsewhere\u202e",
])("%j stays plain text in a notice", (command) => {
  const lines = notificationText([noticed(command, command)]).split("\n");
  expect(lines).toHaveLength(3);
  expect(lines.join(" ")).not.toMatch(/[<>&@#*_~`[\]\u202e]|:\S|\w\.\w/);
});

test("a notice fits in a message of ntfy, however long its parts are", () => {
  const long = "<😀".repeat(100_000);
  const text = notificationText(
    Array(50).fill(noticed(long, long, `https://${"a".repeat(200)}.example/requests/req-1`)),
  );
  expect(Buffer.byteLength(text)).toBeLessThan(4096);
  expect(text).toContain("And 47 more requests.");
});
