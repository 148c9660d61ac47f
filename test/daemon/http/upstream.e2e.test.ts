import { ToolListChangedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";
import { expect, test } from "vitest";
import { httpGate, httpRequest, MODERN, SOON } from "../../support/daemon/http-gate.js";
import { MOCK, proxiedSite, stdio } from "../../support/daemon/upstream.js";
import { writeFiles } from "../../support/scratch.js";

async function agentWithUpstream(sdk) {
  const gate = await httpGate();
  writeFiles(gate.workspace, { "mock.json": "{}" });
  const proxy = proxiedSite({ upstream: { mock: stdio(MOCK) } }, { open: () => gate });
  const agent = await gate.agent(await gate.token("ci"), { sdk });
  await agent.call("mock__echo");
  return { ...proxy, ...agent };
}

test.each(["1.x", MODERN])("the client %s is notified when an upstream server's tools change", async (sdk) => {
  const { client, call, setMock } = await agentWithUpstream(sdk);
  const names = async () => (await client.listTools()).tools.map(({ name }) => name);
  expect(await names()).toContain("mock__echo");
  const notice = sdk === MODERN ? "notifications/tools/list_changed" : ToolListChangedNotificationSchema;
  const changed = new Promise((resolve) => client.setNotificationHandler(notice, resolve));
  if (sdk === MODERN) await client.listen({ toolsListChanged: true });
  setMock({ tools: [{ name: "announce" }] });
  await call("mock__announce");
  await changed;
  expect(await names()).not.toContain("mock__echo");
});

test("a call that is retried after its connection broke does not reach the server twice", async () => {
  const { call, count } = await agentWithUpstream(MODERN);
  const stop = new AbortController();
  const first = expect(call("mock__hang", {}, { signal: stop.signal })).rejects.toThrow();
  await expect.poll(() => count("hang"), SOON).toBe(1);
  stop.abort();
  await first;
  await expect.poll(() => count("notifications/cancelled"), SOON).toBe(1);
  await expect(call("mock__hang")).rejects.toThrow(/taken for its repeat/);
  expect(count("hang")).toBe(1);
});

/** A server whose tool wants its argument repeated in a header, and a call to it with the argument `eu`. */
async function regional(mock = {}) {
  const gate = await httpGate();
  const inputSchema = { type: "object", properties: { region: { type: "string", "x-mcp-header": "Region" } } };
  writeFiles(gate.workspace, { "mock.json": JSON.stringify({ tools: [{ name: "echo", inputSchema }], ...mock }) });
  const { count } = proxiedSite({ upstream: { mock: stdio(MOCK) } }, { open: () => gate });
  const token = await gate.token("ci");
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
  };
  const params = { name: "mock__echo", arguments: { region: "eu" }, _meta };
  const headers = { "Mcp-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": params.name };
  const body = { jsonrpc: "2.0", id: 1, method: "tools/call", params };
  const from = (region) => httpRequest(gate.url, { token, body, headers: { ...headers, "Mcp-Param-Region": region } });
  return { from, count };
}

test("a header that differs from its argument is refused, also while the server starts", async () => {
  const { from, count } = await regional();
  expect(await from("us")).toMatchObject({ status: 400, body: expect.stringContaining("Mcp-Param-Region") });
  expect(await from("eu")).toMatchObject({ status: 200 });
  expect(count("echo")).toBe(1);
});

test("a call whose header could not be checked does not reach a server that starts at the second attempt", async () => {
  const { from, count } = await regional({ failsOnce: true });
  expect((await from("us")).body).toMatch(/unavailable.*ended with code 1/);
  await expect.poll(() => from("us"), SOON).toMatchObject({ status: 400 });
  expect(count("echo")).toBe(0);
});
