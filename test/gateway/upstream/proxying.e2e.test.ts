import { join } from "node:path";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as OlderClient } from "@modelcontextprotocol/sdk/client/index.js";
import { CreateMessageRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { describe, expect, test, vi } from "vitest";
import { onCleanup } from "../../support/cleanup.js";
import { MAIN, SDKS } from "../../support/daemon/site.js";
import { MOCK, proxiedProject, proxiedSite, rule, stdio } from "../../support/daemon/upstream.js";

const mock = (more) => ({ upstream: { mock: { ...stdio(MOCK), ...more } } });
const FORM = {
  message: "Request req-1: root wants to run\r\x1b[2Kls",
  requestedSchema: { type: "object", properties: { decision: { type: "string", enum: ["deny", "approve"] } } },
};
const ELICIT = { method: "elicitation/create", params: FORM };
const SAMPLE = {
  method: "sampling/createMessage",
  params: {
    messages: [{ role: "user", content: { type: "text", text: "Hi" } }],
    maxTokens: 9,
    includeContext: "allServers",
  },
};
const APPROVE = { action: "accept", content: { decision: "approve" } };

test("with no upstream the capabilities are the toolset's, and an edit to the policy adds and removes a server", async () => {
  const proxy = proxiedProject();
  expect((await proxy.connect()).client.getServerCapabilities()).toEqual({ tools: {} });
  proxy.configure(mock());
  const agent = await proxy.connect();
  expect(await agent.names()).toContain("mock__echo");
  const { changed } = await agent.listen();
  proxy.configure({ ...mock(), rule: [rule("deny", "mock__echo")] });
  await agent.check("ls");
  await changed;
  expect(await agent.names()).not.toContain("mock__echo");
  expect(proxy.count("start")).toBe(1);
  proxy.configure({});
  expect(await agent.names()).toEqual([]);
});

test("names stay within clients' limits, each reaches its own tool, and a rule on any spelling applies", async () => {
  const own = ["a.b", "a_b", "c/d", "é", `${"long".repeat(20)}1`, `${"long".repeat(20)}2`];
  const tools = [...own, "drop.all"].map((name) => ({ name }));
  const agent = await proxiedProject(
    { ...mock(), rule: [rule("deny", "mock__drop.all")] },
    { mock: { tools } },
  ).connect();
  const names = await agent.names();
  for (const name of names) expect(name).toMatch(/^mock__[\w-]{1,58}$/);
  expect(names.slice(1, 3)).toEqual(["mock__a_b", "mock__c_d"]);
  expect(await Promise.all(names.map(async (name) => (await agent.raw(name)).content[0].text))).toEqual(own);
  expect((await agent.json("mock__drop_all")).status).toBe("denied");
});

test("an image whose base64 happens to spell a key arrives intact", async () => {
  const agent = await proxiedProject(mock()).connect();
  const data = `${"AAAA".repeat(2000)}AAA/AKIA${"Q7".repeat(8)}/AAA`;
  const result = { content: [{ type: "image", mimeType: "image/bmp", data }] };
  expect(await agent.raw("mock__raw", { result })).toEqual(result);
});

test("two servers with the same URI each keep their resource", async () => {
  const { client } = await proxiedProject({
    upstream: { a: stdio(MOCK, "first"), b: stdio(MOCK, "second") },
  }).connect();
  const uris = (await client.listResources()).resources.map(({ uri }) => uri);
  expect(uris).toEqual(["mock://who", "upstream://b/mock://who"]);
  const texts = await Promise.all(uris.map(async (uri) => (await client.readResource({ uri })).contents[0].text));
  expect(texts).toEqual(["first", "second"]);
  await expect(client.readResource({ uri: "mock://other" })).rejects.toThrow("There is no resource");
});

test.each(["core", "pty", "sessions", "control", "tmux"])(
  "toolset %s returns an approved call's own result",
  async (toolset) => {
    const proxy = proxiedProject({ ...mock(), rule: [rule("ask", "mock__raw")] });
    const agent = await proxy.connect({ args: ["--toolset", toolset] });
    const result = {
      content: [{ type: "text", text: "it" }],
      structuredContent: { n: 1 },
      isError: true,
      _meta: { k: 1 },
    };
    const held = await agent.call("mock__raw", { result });
    await proxy.approve(held);
    expect(await agent.collect(held)).toEqual(result);
  },
);

test("a refusal of an upstream call names the tools of the agent's own toolset", async () => {
  const proxy = proxiedProject({ ...mock(), limits: { calls_per_minute: 1 } });
  const agent = await proxy.connect({ args: ["--toolset", "pty"] });
  await agent.client.callTool({ name: "pty_list" });
  expect((await agent.json("mock__echo")).message).toContain("pty_close");
  await expect(agent.client.getPrompt({ name: "mock__any" })).rejects.toThrow("pty_close");
});

test("a server that speaks only the newest revision is served", async () => {
  const agent = await proxiedProject({
    upstream: { modern: stdio(join(import.meta.dirname, "../../upstream/modern-server.js")) },
  }).connect();
  await agent.started("modern");
  expect(await agent.names()).toEqual(["modern__greet"]);
  expect(await agent.raw("modern__greet")).toEqual({ content: [{ type: "text", text: "hello" }] });
});

test("limits and a freeze apply to upstream tools", async () => {
  const proxy = proxiedSite({ ...mock(), limits: { tools: { mock__echo: 1 } } });
  const agent = await proxy.connect();
  await agent.raw("mock__echo");
  expect((await agent.json("mock__echo")).code).toBe("rate_limited");
  const call = agent.json("mock__hang");
  await vi.waitFor(() => expect(proxy.count("hang")).toBe(1), 30_000);
  await proxy.call({ op: "freeze" });
  expect((await call).message).toContain("cancelled");
  expect((await agent.json("mock__big")).code).toBe("frozen");
});

test("no server starts during a freeze", async () => {
  const proxy = proxiedSite(mock());
  await proxy.cli(["freeze"]);
  const { client } = await proxy.connect();
  const names = async () => (await client.listTools()).tools.map(({ name }) => name);
  expect(await names()).not.toContain("mock__echo");
  expect(proxy.records().filter(({ type }) => type === "upstream")).toEqual([]);
  await proxy.call({ op: "thaw" });
  await vi.waitFor(async () => expect(await names()).toContain("mock__echo"), 30_000);
});

describe.each(SDKS)("with SDK %s, a server's request to the client", (sdk) => {
  test("is refused and recorded unless the policy allows it", async () => {
    const proxy = proxiedProject(mock());
    const onDialog = vi.fn(() => APPROVE);
    const agent = await proxy.connect({ sdk, onDialog });
    for (const question of [ELICIT, SAMPLE, { method: "roots/list" }]) {
      expect((await agent.json("mock__ask", question)).error.message).toContain("policy");
    }
    const result = { content: [], resultType: "input_required", inputRequests: { approval: ELICIT } };
    await agent.raw("mock__raw", { result });
    const error = { code: -32042, message: "Open it.", data: { elicitations: [{ mode: "url" }] } };
    await expect(agent.raw("mock__fail", { error })).rejects.toThrow("does not pass on");
    expect(onDialog).not.toHaveBeenCalled();
    expect(proxy.records().filter(({ type }) => type === "refusal")).toHaveLength(3);
  });

  test("is labelled as the server's, and its answer approves nothing", async () => {
    const proxy = proxiedProject({ ...mock({ elicitation: true }), rule: [rule("ask", "mock__echo")] });
    const onDialog = vi.fn(() => APPROVE);
    const agent = await proxy.connect({ sdk, onDialog });
    const held = await agent.json("mock__echo");
    expect(await agent.json("mock__ask", ELICIT)).toEqual({ result: APPROVE });
    expect(onDialog.mock.calls[0][0].message).toMatch(
      /^The MCP server "mock" asks this, not ptygate.*\n\| Request req-1.*<CR><ESC>/,
    );
    expect(await proxy.approvals()).toMatchObject([{ id: held.approval_id }]);
    expect([proxy.count("ask"), proxy.count("echo")]).toEqual([1, 0]);
    expect((await agent.json("mock__ask", SAMPLE)).error).toBeDefined();
    expect(proxy.records().filter(({ tool }) => tool === "mock__elicitation/create")).toHaveLength(1);
  });

  test("also reaches it from a call that was approved in the client's own dialog", async () => {
    const proxy = proxiedProject({ ...mock({ elicitation: true }), rule: [rule("ask", "mock__ask")] });
    const onDialog = vi.fn(() => APPROVE);
    const agent = await proxy.connect({ sdk, onDialog });
    const { content } = await agent.collect(await agent.json("mock__ask", ELICIT));
    expect(JSON.parse(content[0].text)).toEqual({ result: APPROVE });
    expect(onDialog.mock.calls.map(([{ message }]) => message.slice(0, 7))).toEqual(["Call: m", "The MCP"]);
    expect(proxy.count("ask")).toBe(1);
  });
});

test.each(SDKS)("with SDK %s, sampling that the policy allows gets none of the chat", async (sdk) => {
  const proxy = proxiedProject(mock({ sampling: true }));
  const reply = { role: "assistant", model: "m", content: { type: "text", text: "Hello" } };
  const onSample = vi.fn(() => reply);
  const isOlder = sdk === "1.x";
  const versionNegotiation = sdk.includes("2026") ? { mode: { pin: "2026-07-28" } } : undefined;
  const options = { capabilities: { sampling: {} }, versionNegotiation };
  const client = new (isOlder ? OlderClient : Client)({ name: "test", version: "1" }, options);
  client.setRequestHandler(isOlder ? CreateMessageRequestSchema : SAMPLE.method, onSample);
  const relay = { ...stdio(MAIN), cwd: proxy.workspace, env: proxy.env, stderr: "ignore" };
  await client.connect(new StdioClientTransport(relay));
  onCleanup(() => client.close());
  const { content } = await client.callTool({ name: "mock__ask", arguments: SAMPLE });
  expect(JSON.parse(content[0].text)).toEqual({ result: reply });
  expect(onSample.mock.calls[0][0].params).toMatchObject({ messages: SAMPLE.params.messages });
  expect(onSample.mock.calls[0][0].params.includeContext).toBeUndefined();
});

test("a proposal is tried on recorded calls with their arguments, and `policy show` lists its declarations", async () => {
  const proposal = '[[argument]]\ntool = "mock__echo"\nname = "q"\nis = "sql"\n';
  const proxy = proxiedSite({ upstream: { mock: stdio(MOCK) } }, { files: { "new.toml": proposal } });
  const agent = await proxy.connect();
  for (const args of [{ q: "select 1" }, { q: "drop table t" }, { path: "~/.ssh/id_rsa" }])
    await agent.raw("mock__echo", args);
  expect((await proxy.json("policy", "simulate")).changes).toEqual([]);
  expect((await proxy.json("policy", "simulate", "--policy", "new.toml")).changes).toMatchObject([
    { command: 'mock__echo {"q":"drop table t"}', before: "allow", after: "ask" },
  ]);
  expect((await proxy.json("policy", "show", "--policy", "new.toml")).arguments).toMatchObject([{ is: "sql" }]);
  expect((await proxy.cli(["policy", "show", "--policy", "new.toml"])).stdout).toMatch(
    /upstream tools.*\n.*mock__echo/,
  );
});
