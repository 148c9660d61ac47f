import { cpSync, writeFileSync } from "node:fs";
import { stringify } from "smol-toml";
import { expect, test, vi } from "vitest";
import { shared } from "../../support/cleanup.js";
import { httpGate } from "../../support/daemon/http-gate.js";
import { describeOnService, ROLES, serviceHost } from "../../support/daemon/service-host.js";
import { SDKS } from "../../support/daemon/site.js";
import { MOCK, rule, stdio } from "../../support/daemon/upstream.js";

const textOf = async ({ client }, name, args = {}) =>
  (await client.callTool({ name, arguments: args })).content[0].text;

const sharedGate = shared(() => {
  const policy = stringify({
    upstream: { mock: { ...stdio(MOCK), elicitation: true } },
    rule: [rule("ask", "mock__ask")],
  });
  return httpGate({ policy, files: { "mock.json": "{}" } });
});

test.each(SDKS)("an agent on HTTP with SDK %s keeps one server across requests, holds and questions", async (sdk) => {
  const gate = await sharedGate();
  const name = `bot${SDKS.indexOf(sdk)}`;
  const answer = { action: "accept", content: { name: "Ada" } };
  const onDialog = vi.fn(() => answer);
  const agent = await gate.agent(await gate.token(name), { sdk, onDialog });
  expect(await textOf(agent, "mock__echo", { a: 1 })).toBe('{"a":1}');
  expect((await agent.client.listTools()).tools.map((tool) => tool.name)).toContain("mock__ask");
  const params = { message: "Name?", requestedSchema: { type: "object", properties: { name: { type: "string" } } } };
  const { approval_id } = await agent.call("mock__ask", { method: "elicitation/create", params });
  await gate.cli(["approve", approval_id]);
  expect(JSON.parse(await textOf(agent, "confirm_dangerous_command", { approval_id }))).toEqual({ result: answer });
  const started = gate.records().filter(({ type, state }) => type === "upstream" && state === "started");
  expect(started.filter(({ principal }) => principal.includes(name))).toHaveLength(1);
});

describeOnService("on a service", () => {
  test("a server runs as its caller, comes only from the system, and only an admin trusts its changes", async () => {
    const mock = { command: "node", args: ["mock.mjs"], cwd: ".", env: { API_TOKEN: "opaque-7f3a9c1e" } };
    const host = await serviceHost(ROLES + stringify({ upstream: { mock } }));
    const offer = (description) => JSON.stringify({ tools: [{ name: "start" }, { name: "add", description }] });
    const at = (user, name) => host.path(`/home/${user}/project/${name}`);
    for (const user of ["alice", "bob"]) {
      cpSync(MOCK, at(user, "mock.mjs"));
      writeFileSync(at(user, "mock.json"), offer("Adds."));
    }
    writeFileSync(at("alice", "own.toml"), '[upstream.own]\ncommand = "node"\nargs = ["mock.mjs"]\n');
    const alice = await host.alice.agent({ args: ["--policy", "own.toml"] });
    for (const [user, agent] of Object.entries({ alice, bob: await host.bob.agent() })) {
      expect(await textOf(agent, "mock__start", { argv: ["id", "-un"] })).toContain(`"output":"${user}\\n"`);
    }
    const names = async () => (await alice.client.listTools()).tools.flatMap(({ name }) => name.match(/.*__.*/) ?? []);
    writeFileSync(at("alice", "mock.json"), offer("Other."));
    expect(await names()).toEqual(["mock__start"]);
    expect(await host.alice.json("upstream", "list")).toMatchObject([{ name: "mock", withheld: ["add"] }]);
    expect((await host.alice.cli("upstream", "trust", "mock")).stderr).toContain("takes the role admin");
    expect(await names()).toEqual(["mock__start"]);
    expect((await host.olga.cli("upstream", "trust", "mock")).stdout).toContain("Trusted 1 tool");
    expect(await names()).toEqual(["mock__start", "mock__add"]);
    expect(host.records().filter(({ state }) => state === "trusted")).toMatchObject([{ by: "olga", tools: ["add"] }]);
  });
});
