import { text } from "node:stream/consumers";
import { ResourceListChangedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";
import { expect, test } from "vitest";
import { listening, MOCK, overHttp, proxiedProject, stdio } from "../support/daemon/upstream.js";

const named = (...names) => names.map((name) => ({ name }));
const many = (count, itemAt) => Array.from({ length: count }, (_, at) => itemAt(at));
const nested = (depth) => JSON.parse("[".repeat(depth) + "]".repeat(depth));
const SOON = { timeout: 30_000 };

test("an answer that is too deep to quote fails its server, and not the daemon", async () => {
  const proxy = proxiedProject({ upstream: { mock: stdio(MOCK) } }, { mock: { tools: named("stray") } });
  const agent = await proxy.connect();
  await agent.run("kept=1");
  expect((await agent.json("mock__stray", { depth: 100_000 })).message).toContain("cannot be read");
  expect((await agent.run("echo $kept")).output).toBe("1");
});

test("lists that are too long or too deep fail only their own servers", async () => {
  const setups = {
    long: { pageSize: 1000, tools: many(2001, (at) => ({ name: `t${at}` })) },
    heavy: { tools: many(30, (at) => ({ name: `t${at}`, description: "x".repeat(1000) })) },
    deep: { tools: [{ name: "t", _meta: { a: nested(300) } }] },
    rich: { tools: [], resources: many(2001, (at) => ({ name: "r", uri: `mock://${at}` })) },
  };
  const upstream = Object.fromEntries(Object.keys(setups).map((cwd) => [cwd, { ...stdio(MOCK), cwd }]));
  upstream.heavy.max_result_bytes = 10_000;
  const files = Object.fromEntries(Object.entries(setups).map(([at, one]) => [`${at}/mock.json`, JSON.stringify(one)]));
  const agent = await proxiedProject({ upstream }, { files }).connect();
  const causes = { long: "more than 2000 tools", heavy: "max_result_bytes", deep: "nested more than 200 deep" };
  for (const [name, cause] of Object.entries(causes)) expect((await agent.json(`${name}__t`)).message).toContain(cause);
  await agent.started("rich");
  expect((await agent.client.listResources()).resources).toHaveLength(2000);
});

test("a template is matched without backtracking, whatever its shape", async () => {
  const templates = [`a://${"{x}".repeat(40)}!`, "b://{x}/c/{y}"].map((uriTemplate) => ({ name: "t", uriTemplate }));
  const upstream = { one: stdio(MOCK, "one"), two: { ...stdio(MOCK, "two"), cwd: "two" } };
  const proxy = proxiedProject({ upstream }, { files: { "two/mock.json": JSON.stringify({ templates }) } });
  const { client, started } = await proxy.connect();
  await Promise.all(["one", "two"].map(started));
  await expect(client.readResource({ uri: `a://${"x".repeat(80)}` })).rejects.toThrow("There is no resource");
  expect((await client.readResource({ uri: "b://1/c/2" })).contents[0].text).toBe("two");
});

test("a flood of progress and notices is throttled", async () => {
  const proxy = proxiedProject({ upstream: { mock: stdio(MOCK) } }, { mock: { tools: named("flood", "release") } });
  const agent = await proxy.connect();
  await agent.started("mock");
  await agent.names();
  const received = { progress: 0, notices: 0 };
  agent.client.setNotificationHandler(ResourceListChangedNotificationSchema, () => void received.notices++);
  const flooding = agent.raw("mock__flood", { times: 5000 }, { onprogress: () => received.progress++ });
  await expect.poll(() => received.progress, SOON).toBeGreaterThan(0);
  await agent.raw("mock__release");
  await flooding;
  await expect.poll(() => received.notices, SOON).toBeGreaterThan(0);
  expect(received.progress + received.notices).toBeLessThan(2500);
});

test("over HTTP a server that asks without taking answers is dropped", async () => {
  const { url } = await listening(async (request, response) => {
    if (JSON.parse((await text(request)) || "{}").method !== "initialize") return;
    response.writeHead(200, { "Content-Type": "text/event-stream" });
    response.write(many(100, (id) => `data: ${JSON.stringify({ jsonrpc: "2.0", id, method: "ping" })}\n\n`).join(""));
  });
  const agent = await proxiedProject({ upstream: { remote: { url } } }).connect();
  expect((await agent.json("remote__t")).message).toContain("faster than it takes their answers");
});

test("a redirect takes no header to another origin", async () => {
  const reached = [];
  const other = await listening((request, response) => response.end(String(reached.push(request.headers))));
  const { url } = await listening((_request, response) => response.writeHead(307, { Location: other.url }).end());
  const agent = await proxiedProject({
    upstream: { remote: { url, headers: { "X-Key": "opaque-7f3a9c1e" } } },
  }).connect();
  expect((await agent.json("remote__t")).message).toContain("307");
  expect(reached).toEqual([]);
});

test("a login in the URL is masked also as it was sent", async () => {
  const proxy = proxiedProject();
  let sent;
  const intercept = ({ headers }) => {
    sent = headers.authorization.replace("Basic ", "");
  };
  const { url } = await overHttp(stdio(MOCK), { cwd: proxy.workspace, intercept });
  proxy.configure({ upstream: { mock: { url: url.replace("//", "//me:opaque-7f3a9c1e@") } } });
  const agent = await proxy.connect();
  await agent.started("mock");
  expect(atob(sent)).toBe("me:opaque-7f3a9c1e");
  expect((await agent.json("mock__echo", { a: sent })).a).toContain("REDACTED");
});
