import { ToolListChangedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";
import { expect, test } from "vitest";
import { writeFiles } from "../support/scratch.js";
import { fronting, MOCK, stdio } from "../upstream/support.js";
import { httpGate, MODERN, SOON } from "./gate.js";

async function frontedAgent(sdk) {
  const gate = await httpGate();
  writeFiles(gate.workspace, { "mock.json": "{}" });
  const place = fronting({ upstream: { mock: stdio(MOCK) } }, { open: () => gate });
  const agent = await gate.agent(await gate.token("ci"), { sdk });
  await agent.call("mock__echo");
  return { ...agent, ...place };
}

test.each(["1.x", MODERN])("the client %s hears when an upstream server's tools change", async (sdk) => {
  const { client, call, setMock } = await frontedAgent(sdk);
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

test("a call that is made again after its connection broke does not reach the server twice", async () => {
  const { call, count } = await frontedAgent(MODERN);
  const stop = new AbortController();
  const first = expect(call("mock__hang", {}, { signal: stop.signal })).rejects.toThrow();
  await expect.poll(() => count("hang"), SOON).toBe(1);
  stop.abort();
  await first;
  await expect.poll(() => count("notifications/cancelled"), SOON).toBe(1);
  await expect(call("mock__hang")).rejects.toThrow(/taken for its repeat/);
  expect(count("hang")).toBe(1);
});
