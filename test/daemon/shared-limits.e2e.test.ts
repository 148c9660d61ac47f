import { once } from "node:events";
import { createServer } from "node:net";
import { describe, expect, test, vi } from "vitest";
import { onCleanup } from "../support/cleanup.js";
import { httpGate, SOON } from "../support/daemon/http-gate.js";
import { redisServer } from "../support/peers/redis.js";
import { lacks } from "../support/programs.js";

const PASSWORD = "sesame-4711";

async function host(url) {
  const gate = await httpGate({ policy: `[limits]\ncalls_per_minute = 4\nredis = "${url}"\n` });
  const states = () => gate.records().flatMap(({ state }) => (state?.startsWith("limits_") ? [state] : []));
  return {
    ...gate,
    states,
    becomes: (state) => vi.waitFor(() => expect(states().at(-1)).toBe(state), SOON),
    agentNamed: async (name) => gate.agent(await gate.token(name)),
    everythingShown: async () =>
      JSON.stringify([gate.records(), gate.log.all(), await gate.cli(["status"]), await gate.operate("status")]),
  };
}

async function passesOf(...agents) {
  let passed = 0;
  for (let round = 0; round < 6; round++) {
    for (const agent of agents) {
      const { status, code, retry_after_ms } = await agent.call("terminal_list");
      if (status === "done") passed++;
      else expect([code, retry_after_ms > 0]).toEqual(["rate_limited", true]);
    }
  }
  return passed;
}

describe.skipIf(lacks("redis-server")).concurrent("limits.redis", () => {
  test("two daemons share one limit, count separately while Redis is down, and share it again when it is back", async () => {
    const redis = await redisServer(PASSWORD);
    const hosts = await Promise.all([host(redis.url), host(redis.url)]);
    async function passes(state, name) {
      await Promise.all(hosts.map(({ becomes }) => becomes(state)));
      return passesOf(...(await Promise.all(hosts.map(({ agentNamed }) => agentNamed(name)))));
    }
    expect(await passes("limits_shared", "a")).toBe(4);
    for (const { records } of hosts) expect(records().filter(({ code }) => code === "rate_limited")).toHaveLength(1);
    await redis.stop();
    expect(await passes("limits_local", "b")).toBe(8);
    expect((await hosts[0].cli(["status"])).stdout).toMatch(/Each host applies its own limits/);
    await redis.start();
    expect(await passes("limits_shared", "c")).toBe(4);
    expect(await hosts[0].everythingShown()).not.toContain(PASSWORD);
  });

  test("a Redis that hangs delays no call for long", async () => {
    const redis = await redisServer(PASSWORD);
    const gate = await host(redis.url);
    const agent = await gate.agentNamed("a");
    await gate.becomes("limits_shared");
    redis.hang();
    expect(await passesOf(agent)).toBe(4);
    expect(gate.states().at(-1)).toBe("limits_local");
    redis.goOn();
    await gate.becomes("limits_shared");
  });

  test.each([
    [`${PASSWORD}-wrong`, /it answered WRONGPASS/],
    [`${PASSWORD}%`, /must be written %25/],
  ])("the password %s is reported as wrong, and is not shown", async (password, cause) => {
    const redis = await redisServer(PASSWORD);
    const gate = await host(redis.url.replace(PASSWORD, password));
    await gate.becomes("limits_local");
    expect(await passesOf(await gate.agentNamed("a"))).toBe(4);
    const everythingShown = await gate.everythingShown();
    expect(everythingShown).toMatch(cause);
    expect(everythingShown).not.toContain(PASSWORD);
    expect(gate.states()).toEqual(["limits_local"]);
  });
});

test.each(["rediss", "REDISS"])("%s:// begins with a TLS handshake, not with the password", async (scheme) => {
  const server = createServer((socket) =>
    socket.on("error", () => {}).once("data", (bytes) => server.emit("received", bytes)),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  onCleanup(() => void server.close());
  const received = once(server, "received");
  await host(`${scheme}://:${PASSWORD}@127.0.0.1:${server.address().port}`);
  expect((await received)[0].toString("hex", 0, 2)).toBe("1603");
});
