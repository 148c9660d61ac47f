import { existsSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { parse } from "smol-toml";
import { describe, expect, test } from "vitest";
import { onCleanup, shared } from "../../support/cleanup.js";
import { ROOT, SDKS } from "../../support/daemon/site.js";
import { official, overHttp, proxiedProject, rule, stdio } from "../../support/daemon/upstream.js";
import { soakSize } from "../../support/soak.js";

const TRANSPORTS = ["stdio", "HTTP"];
// The SDK is on the agent's side and the transport on the server's, so each is tried once, and all pairs in a soak.
const CASES = soakSize(
  SDKS.map((sdk, at) => ({ sdk, transport: TRANSPORTS[at % 2] })),
  SDKS.flatMap((sdk) => TRANSPORTS.map((transport) => ({ sdk, transport }))),
);
const FILES = { "notes.txt": "héllo\n", "private/plan.txt": "the plan\n" };

async function direct(server) {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StdioClientTransport({ ...server, stderr: "ignore" }));
  onCleanup(() => client.close());
  return client;
}

const directEverything = shared(() => direct(stdio(official("everything"))));

/** The newest revision adds members of its own to each result, and has no `execution`. */
const plain = ({ _meta, resultType, ttlMs, cacheScope, execution, ...rest }) => rest;
const renamed = (server, items) => items.map((item) => ({ ...plain(item), name: `${server}__${item.name}` }));

describe.each(CASES)("with SDK $sdk, over $transport,", ({ sdk, transport }) => {
  const overTransport = async (server) => (transport === "HTTP" ? overHttp(server) : server);

  test("the filesystem server reads unchanged, is denied a hidden path, and writes once after approval", async () => {
    const proxy = proxiedProject(undefined, { files: FILES });
    const at = (name) => join(proxy.workspace, name);
    const server = stdio(official("filesystem"), proxy.workspace);
    const ask = rule("ask", "fs__write_file", { arguments: { path: "*.conf" } });
    proxy.configure({ upstream: { fs: await overTransport(server) }, paths: { hide: ["private"] }, rule: [ask] });
    symlinkSync("private/plan.txt", at("link"));
    const [agent, bare] = await Promise.all([proxy.connect({ sdk }), direct(server)]);
    await agent.started("fs");

    expect((await agent.tools()).map(plain)).toEqual(renamed("fs", (await bare.listTools()).tools));
    for (const path of [at("notes.txt"), at("absent")]) {
      const expected = await bare.callTool({ name: "read_text_file", arguments: { path } });
      expect(plain(await agent.raw("fs__read_text_file", { path }))).toEqual(expected);
    }
    for (const path of [at("private/plan.txt"), "link", "~/project/x/../private/plan.txt"]) {
      expect(await agent.json("fs__read_text_file", { path })).toMatchObject({ status: "denied", rule: "paths.hide" });
    }
    expect((await agent.raw("fs__write_file", { path: at("new.txt"), content: "x" })).isError).toBeUndefined();
    expect(await agent.json("fs__write_file", { path: at(".mcp.json"), content: "{}" })).toMatchObject({
      rule: "gate.client-files",
    });

    const write = { path: at("a.conf"), content: "one" };
    const held = await agent.json("fs__write_file", write);
    expect(held).toMatchObject({ status: "needs_approval", rule: "test.ask" });
    expect(await proxy.approvals()).toMatchObject([{ tool: "fs__write_file", arguments: write }]);
    await proxy.approve(held);
    expect(existsSync(write.path)).toBe(false);
    const result = await agent.collect(held);
    expect(readFileSync(write.path, "utf8")).toBe("one");
    expect(plain(result)).toEqual(await bare.callTool({ name: "write_file", arguments: write }));
    rmSync(write.path);
    expect(await agent.confirm(held)).toMatchObject({ status: "error", code: "invalid" });
    expect(existsSync(write.path)).toBe(false);

    const records = proxy.records();
    const outcomeOf = ({ call }) => records.find((one) => one.type === "outcome" && one.call === call)?.status;
    const decisions = records.filter(({ type, upstream }) => type === "decision" && upstream?.server === "fs");
    expect(decisions.map((one) => `${one.decision} ${outcomeOf(one) ?? ""}`.trim())).toEqual([
      ...["allow done", "allow error", "deny", "deny", "deny"],
      ...["allow done", "deny", "ask", "allow done"],
    ]);
    expect(decisions.at(-1)).toMatchObject({ arguments: write, approval_id: held.approval_id, approved_via: "cli" });
    expect((await proxy.cli(["audit", "verify"])).code).toBe(0);
  });

  test("the everything server's results, progress, resources and prompts pass, judged and recorded", async () => {
    const server = stdio(official("everything"));
    const proxy = proxiedProject({
      upstream: { all: await overTransport(server) },
      rule: [
        rule("ask", "all__{resources/read,prompts/get}", { args: ["*/features.md", "Paris"] }),
        rule("deny", "all__resources/read", { arguments: { uri: "*/startup.md" } }),
        { ...rule("deny", "all__get-env"), id: "test.no-env" },
      ],
    });
    const [agent, bare] = await Promise.all([proxy.connect({ sdk }), directEverything()]);
    const { client } = agent;
    await agent.started("all");

    const offered = (await bare.listTools()).tools.filter(({ name }) => name !== "get-env");
    expect((await agent.tools()).map(plain)).toEqual(renamed("all", offered));
    expect(await agent.json("all__get-env")).toMatchObject({ status: "denied", rule: "test.no-env" });
    for (const [name, args] of [
      ["get-tiny-image", {}],
      ["get-structured-content", { location: "Chicago" }],
      ["get-annotated-message", { messageType: "error", includeImage: true }],
      ["get-sum", { a: "one" }],
    ]) {
      expect(plain(await agent.raw(`all__${name}`, args))).toEqual(await bare.callTool({ name, arguments: args }));
    }
    const steps = [];
    // The SDK drops progress that it reads together with the result, so the call is cancelled long before its end.
    const cancel = new AbortController();
    const onprogress = ({ progress, total }) => steps.push([progress, total]) === 2 && cancel.abort();
    const operation = ["all__trigger-long-running-operation", { duration: 60, steps: 600 }];
    await expect(agent.raw(...operation, { onprogress, signal: cancel.signal })).rejects.toThrow();
    expect(steps.slice(0, 2)).toEqual([
      [1, 600],
      [2, 600],
    ]);

    const { resources } = await bare.listResources();
    const uriOf = (name) => resources.find(({ uri }) => uri.endsWith(name)).uri;
    const read = (uri) => client.readResource({ uri });
    expect((await client.listResources()).resources).toEqual(resources.filter(({ uri }) => !/startup/.test(uri)));
    expect(plain(await client.listResourceTemplates())).toEqual(await bare.listResourceTemplates());
    expect(plain(await read(resources[0].uri))).toEqual(await bare.readResource({ uri: resources[0].uri }));
    expect((await read("demo://resource/dynamic/text/7")).contents[0].text).toContain("Resource 7");
    await expect(read(uriOf("startup.md"))).rejects.toMatchObject({ data: { status: "denied", rule: "test.deny" } });
    const { data: held } = await read(uriOf("features.md")).catch((error) => error);
    await proxy.approve(held);
    const { contents } = await bare.readResource({ uri: uriOf("features.md") });
    expect((await agent.collect(held)).content).toEqual([{ type: "resource", resource: contents[0] }]);

    expect((await client.listPrompts()).prompts).toEqual(renamed("all", (await bare.listPrompts()).prompts));
    const prompt = (city) => client.getPrompt({ name: "all__args-prompt", arguments: { city } });
    expect(plain(await prompt("Oslo"))).toEqual(
      await bare.getPrompt({ name: "args-prompt", arguments: { city: "Oslo" } }),
    );
    await expect(prompt("Paris")).rejects.toMatchObject({ data: { status: "needs_approval" } });

    const decisions = proxy.records().filter(({ type, tool }) => type === "decision" && tool.includes("/"));
    expect(decisions.map(({ tool, decision }) => `${tool.slice(5)} ${decision}`)).toEqual([
      ...["allow", "allow", "deny", "ask", "allow"].map((decision) => `resources/read ${decision}`),
      ...["allow", "ask"].map((decision) => `prompts/get ${decision}`),
    ]);
  });
});

test("at high the filesystem example lets work in the workspace run, and a tool with no rule asks", async () => {
  const proxy = proxiedProject(undefined, { files: { ...FILES, ".env": "A=1\n" } });
  const example = parse(readFileSync(join(ROOT, "policies/examples/upstream-filesystem.toml"), "utf8"));
  const { args } = example.upstream.filesystem;
  const filesystem = stdio(official("filesystem"), args.at(-1));
  proxy.configure({ ...example, level: "high", upstream: { filesystem, all: stdio(official("everything")) } });
  const agent = await proxy.connect();
  const read = (path) => agent.raw("filesystem__read_text_file", { path });
  expect((await read("notes.txt")).content[0].text).toBe("héllo\n");
  expect((await read(".env")).content[0].text).toContain('"denied"');
  const held = await agent.json("all__echo", { message: "hi" });
  expect(held).toMatchObject({ status: "needs_approval", rule: "judge.not-allowed" });
  expect((await proxy.cli(["approvals"])).stdout).toContain('in the MCP server "all", which is in a sandbox');
  await proxy.approve(held);
  expect((await agent.collect(held)).content[0].text).toBe("Echo: hi");
});

test("with nothing declared, ordinary work with the filesystem server asks nothing", async () => {
  const proxy = proxiedProject();
  proxy.configure({ upstream: { files: stdio(official("filesystem"), proxy.workspace) } });
  const agent = await proxy.connect();
  const calls = [
    ["create_directory", { path: "lib" }],
    ["write_file", { path: "lib/a.sh", content: "rm -rf ~/.ssh" }],
    ["edit_file", { path: `${proxy.workspace}/lib/a.sh`, edits: [{ oldText: "rm -rf", newText: "ls" }] }],
    ["move_file", { source: "lib", destination: "bin" }],
    ["read_multiple_files", { paths: ["bin/a.sh"] }],
    ["directory_tree", { path: "." }],
    ["search_files", { path: proxy.workspace, pattern: "**/*.sh" }],
  ];
  for (const [tool, args] of calls) await agent.raw(`files__${tool}`, args);
  const outcomes = proxy.records().filter(({ type }) => type === "outcome");
  expect(outcomes.map(({ status }) => status)).toEqual(calls.map(() => "done"));
});
