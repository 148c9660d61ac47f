import { expect, test, vi } from "vitest";
import { listening, MOCK, overHttp, proxiedProject, proxiedSite, stdio } from "../support/daemon/upstream.js";

const mock = (more) => ({ ...stdio(MOCK), ...more });
const eventually = (check) => vi.waitFor(check, { timeout: 30_000, interval: 20 });
const works = (agent) => eventually(async () => expect(await agent.json("mock__echo", { a: 1 })).toEqual({ a: 1 }));

// These wait for real timers, so they run side by side, each with a daemon of its own.
test.concurrent("a server that never starts, is absent or cannot be reached fails only its own tools", async () => {
  const { http, url } = await listening(() => {});
  http.close();
  const upstream = {
    mock: mock(),
    silent: mock({ cwd: "silent", start_seconds: 1 }),
    absent: { command: "no-such-server" },
    unset: mock({ env: { A: "$" + "{NOT_SET}" } }),
    remote: { url },
  };
  const proxy = proxiedSite({ upstream }, { files: { "silent/mock.json": '{"isSilent": true}' } });
  const agent = await proxy.connect();
  expect(new Set((await agent.names()).map((name) => name.split("__")[0]))).toEqual(new Set(["mock"]));
  expect((await agent.run("echo fine")).output).toBe("fine");
  const causes = {
    silent: "did not start within 1 s",
    absent: "not installed",
    unset: "NOT_SET",
    remote: "ECONNREFUSED",
  };
  const listed = await proxy.json("upstream", "list");
  for (const [name, cause] of Object.entries(causes)) {
    expect(await agent.json(`${name}__echo`)).toMatchObject({
      code: "unavailable",
      message: expect.stringContaining(cause),
    });
    expect(listed.find((one) => one.name === name).fault).toContain(cause);
  }
});

test.concurrent("a failing server is restarted with back-off, and its tools are announced once it runs", async () => {
  const proxy = proxiedSite({ upstream: { mock: mock() } }, { mock: { exits: true } });
  const agent = await proxy.connect();
  expect(await agent.names()).toEqual([]);
  const { changed } = await agent.listen();
  await eventually(() => expect(proxy.records().filter(({ state }) => state === "ended").length).toBeGreaterThan(2));
  proxy.setMock({});
  await changed;
  expect(await agent.names()).toContain("mock__echo");
  const times = proxy.records().flatMap(({ type, time }) => (type === "upstream" ? Date.parse(time) : []));
  for (const [at, ms] of [250, 500, 1000].entries())
    expect(times[2 * at + 2] - times[2 * at + 1]).toBeGreaterThan(ms - 50);
});

test.concurrent("a call that hangs is cancelled, and only a server that answers nothing is restarted", async () => {
  const proxy = proxiedSite({ upstream: { mock: mock({ call_seconds: 1 }) } });
  const agent = await proxy.connect();
  expect((await agent.json("mock__hang")).message).toContain("sent nothing for 1 s");
  await works(agent);
  expect([proxy.count("notifications/cancelled"), proxy.count("start")]).toEqual([1, 1]);
  expect((await agent.json("mock__freeze")).code).toBe("unavailable");
  await eventually(() => expect(proxy.count("start")).toBe(2));
  await works(agent);
  expect([proxy.count("hang"), proxy.count("freeze")]).toEqual([1, 1]);
});

test.each(["medium", "off"])("at %s a crash fails its call once, with the server's last output", async (level) => {
  const proxy = proxiedProject({
    level,
    upstream: { mock: mock({ cwd: ".", env: { API_TOKEN: "opaque-7f3a9c1e" } }) },
  });
  const agent = await proxy.connect();
  const { code, message } = await agent.json("mock__crash");
  expect(code).toBe("unavailable");
  expect(message).toMatch(/ended with code 3.*out of cheese.*not repeated/);
  expect(message).not.toContain("7f3a9c1e");
  await works(agent);
  expect([proxy.count("crash"), proxy.count("start")]).toEqual([1, 2]);
});

test.each(["1.x", "2.x at 2026-07-28"])("with SDK %s a cancellation reaches the server", async (sdk) => {
  const proxy = proxiedProject({ upstream: { mock: mock() } });
  const agent = await proxy.connect({ sdk });
  const stop = new AbortController();
  const call = agent.raw("mock__hang", {}, { signal: stop.signal }).catch(() => "cancelled");
  await eventually(() => expect(proxy.count("hang")).toBe(1));
  stop.abort();
  expect(await call).toBe("cancelled");
  await eventually(() => expect(proxy.count("notifications/cancelled")).toBe(1));
});

test("a few stray lines are ignored, a flood is an error, and so is a result that is not MCP", async () => {
  const agent = await proxiedProject({ upstream: { mock: mock() } }).connect();
  expect((await agent.raw("mock__garbage", { lines: 3 })).content[0].text).toBe("after");
  expect((await agent.json("mock__raw", { result: { content: 7 } })).message).toContain("not valid MCP");
  expect((await agent.json("mock__garbage", { lines: 5000 })).message).toContain("keeps printing what is not MCP");
  await works(agent);
});

test.each(["stdio", "HTTP"])(
  "over %s an error passes unchanged, and a result is refused at the limit",
  async (transport) => {
    const proxy = proxiedProject();
    const server = transport === "HTTP" ? await overHttp(stdio(MOCK), { cwd: proxy.workspace }) : mock();
    proxy.configure({ upstream: { mock: { ...server, max_result_bytes: 200_000 } } });
    const agent = await proxy.connect({ sdk: "2.x" });
    const error = { code: -32050, message: "No such row.", data: { row: 7 } };
    await expect(agent.raw("mock__fail", { error })).rejects.toMatchObject(error);
    for (const _twice of [1, 2])
      expect((await agent.raw("mock__big", { bytes: 199_000 })).content[0].text).toHaveLength(199_000);
    expect(await agent.json("mock__big", { bytes: 900_000 })).toMatchObject({
      code: "limit_reached",
      message: expect.stringContaining("200000 bytes"),
    });
    await works(agent);
    expect(proxy.count("big")).toBe(3);
    if (transport === "stdio") expect(proxy.count("start")).toBe(1);
    expect((await agent.json("mock__echo", { a: "x".repeat(4_000_000) })).message).toContain("the limit is 4 MB");
  },
);

test("over HTTP a broken stream or a lost session fails one call, which is not sent again", async () => {
  const proxy = proxiedProject();
  let known;
  const intercept = (_request, _response, sessions) => {
    known = sessions;
  };
  proxy.configure({ upstream: { mock: await overHttp(stdio(MOCK), { cwd: proxy.workspace, intercept }) } });
  const agent = await proxy.connect();
  expect((await agent.json("mock__crash")).message).toContain("broke before its answer");
  await works(agent);
  known.clear();
  expect((await agent.json("mock__big", { bytes: 1 })).message).toContain("HTTP status 404");
  await works(agent);
  expect([proxy.count("crash"), proxy.count("big")]).toEqual([1, 0]);
});
