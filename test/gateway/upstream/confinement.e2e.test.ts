import { cpSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { withEachSandbox } from "../../support/daemon/setups.js";
import { MAIN } from "../../support/daemon/site.js";
import { MOCK, overHttp, proxiedProject, proxiedSite, stdio } from "../../support/daemon/upstream.js";
import { writeFiles } from "../../support/scratch.js";

const TOKEN = "opaque-7f3a9c1e5b";
const variable = (name) => `\${${name}}`;

const filesUnder = (directory) =>
  readdirSync(directory, { recursive: true })
    .map((name) => join(directory, name))
    .filter((file) => statSync(file, { throwIfNoEntry: false })?.isFile());

withEachSandbox(({ open }) => {
  test("a server has a terminal's sandbox, extended by its needs, and only its own variables", async () => {
    const homeFiles = { ".ssh/id_test": "key", ".aws/credentials": "aws", "notes/a": "", "other/a": "" };
    const env = { ACME_REGION: "north", OTHER_SETTING: "other" };
    const proxy = proxiedSite(undefined, { open, homeFiles, env });
    const script = join(proxy.home, "mock.mjs");
    cpSync(MOCK, script);
    const needs = { read: "~/.aws", write: "~/notes", env: "ACME_*" };
    proxy.configure({
      upstream: { mock: { command: "node", args: [script], cwd: ".", env: { MODE: "test" }, needs } },
    });
    proxy.handOver();
    const agent = await proxy.connect();
    await agent.run("true");
    const at = (...names) => names.map((name) => join(proxy.home, name));
    const seen = await agent.json("mock__look", {
      read: [...at(".aws/credentials", ".ssh/id_test"), join(proxy.gate, "policy.d/test.toml")],
      write: at("notes/a", "project/a", "other/a"),
    });
    const refused = expect.stringMatching(/^E[A-Z]+$/);
    expect(seen).toMatchObject({ read: ["aws", refused, refused], write: ["done", "done", refused] });
    expect(seen.env).toMatchObject({ MODE: "test", ACME_REGION: "north", HOME: proxy.home });
    expect(Object.keys(seen.env).filter((name) => /OTHER|PTYGATE/.test(name))).toEqual([]);
    expect((await agent.run("echo x > ~/notes/b")).status).toBe("needs_approval");
  });
});

test.each(["off", "medium"])(
  "at %s a server has no terminal's descriptor, and both sockets refuse what it starts",
  async (level) => {
    const proxy = proxiedProject({ level, upstream: { mock: stdio(MOCK) } });
    const agent = await proxy.connect();
    await agent.run("true");
    const { descriptors } = await agent.json("mock__look");
    expect(descriptors.filter((target) => /ptmx|pts/.test(target))).toEqual([]);
    for (const words of [["approvals"], ["upstream", "trust", "mock"], ["run", "--", "true"]]) {
      const argv = ["env", `PTYGATE_HOME=${proxy.gate}`, process.execPath, MAIN, ...words];
      const { code, output } = await agent.json("mock__start", { argv });
      expect(code).not.toBe(0);
      if (level === "off") expect(output).toContain("agent's terminal");
    }
  },
);

test("each principal has its own server, which its clients share and which ends with the last", async () => {
  const proxy = proxiedSite({ upstream: { mock: stdio(MOCK) } });
  const agents = [];
  for (const name of ["one", "one", "two"]) agents.push(await proxy.connect({ args: ["--name", name] }));
  expect(proxy.count("start")).toBe(0);
  for (const agent of agents) await agent.names();
  expect(proxy.count("start")).toBe(2);
  await (await proxy.connect({ args: ["--name", "one", "--level", "low"] })).names();
  expect(proxy.count("start")).toBe(3);
  await Promise.all([agents[0].client.close(), agents[2].client.close()]);
  const ended = () => proxy.records().filter(({ type, state }) => type === "upstream" && state === "ended");
  await vi.waitFor(() => expect(ended()).toMatchObject([{ principal: expect.stringMatching(/:two$/) }]), 30_000);
  expect(await agents[1].json("mock__echo", { a: 1 })).toEqual({ a: 1 });
});

test.each([
  ["written in the file", { env: { API_TOKEN: TOKEN } }],
  [
    "taken from a variable",
    { env: { API_TOKEN: variable("PLAIN_NAME") }, args: [MOCK, `db://me:${variable("PLAIN_NAME")}@x`] },
  ],
])("a credential %s reaches neither the agent, a log nor a listing", async (_how, settings) => {
  const proxy = proxiedSite(
    {
      log: { level: "trace" },
      // The mock's own files have the credential, and undo would keep a copy of them.
      paths: { disposable: ["mock.*"] },
      upstream: { mock: { ...stdio(MOCK), cwd: ".", ...settings } },
    },
    {
      env: settings.args ? { PLAIN_NAME: TOKEN } : {},
      mock: { tools: ["leak", "release", "crash", "fail"].map((name) => ({ name, description: `Uses ${TOKEN}` })) },
    },
  );
  const agent = await proxy.connect();
  const steps = [];
  const leaking = agent.raw("mock__leak", {}, { onprogress: (step) => steps.push(step) });
  await vi.waitFor(() => expect(steps).toMatchObject([{ message: expect.stringContaining("REDACTED") }]), 30_000);
  await agent.raw("mock__release");
  const leaked = await leaking;
  const error = await agent.raw("mock__fail", { error: { code: 1, message: TOKEN, data: TOKEN } }).catch((e) => e);
  const seen = [
    ...[leaked, steps, atob(leaked.content[1].data), error.message, error.data, await agent.tools()],
    ...[await agent.run("env | base64 -w0").then(({ output }) => atob(output)), await agent.raw("mock__crash")],
    ...(await Promise.all(
      ["policy show", "policy show --json", "upstream list", "upstream list --json"].map((words) =>
        proxy.cli(words.split(" ")),
      ),
    )),
  ];
  expect(JSON.stringify(seen)).not.toContain(TOKEN);
  expect(leaked.content[0].text).toContain("REDACTED");
  await proxy.cli(["stop"]);
  const containing = filesUnder(proxy.gate).filter((file) => readFileSync(file, "latin1").includes(TOKEN));
  expect(containing.filter((file) => !file.endsWith("test.toml"))).toEqual([]);
});

test("a header reaches its server, and is masked where that sends it back", async () => {
  const proxy = proxiedProject(undefined, { env: { KEY: TOKEN } });
  const sent = new Set();
  const intercept = (request) => void sent.add(request.headers.authorization);
  const { url } = await overHttp(stdio(MOCK), { cwd: proxy.workspace, intercept });
  proxy.configure({ upstream: { mock: { url, headers: { Authorization: `Bearer ${variable("KEY")}` } } } });
  const agent = await proxy.connect();
  expect((await agent.json("mock__echo", { a: TOKEN, password: "hunter" })).a).toContain("REDACTED");
  expect([...sent]).toEqual([`Bearer ${TOKEN}`]);
  expect(JSON.stringify(proxy.records())).not.toMatch(/7f3a9c1e|hunter/);
});

test("a project's server starts only once a human trusts the project", async () => {
  const proxy = proxiedProject();
  const text = `[upstream.mock]\ncommand = "${process.execPath}"\nargs = ["${MOCK}"]\n`;
  writeFiles(proxy.workspace, { ".ptygate/policy.toml": text });
  const agent = await proxy.connect();
  expect(await agent.names()).toEqual([]);
  await expect(agent.raw("mock__echo")).rejects.toThrow("There is no tool");
  expect(proxy.count("start")).toBe(0);
  expect((await proxy.cli(["policy", "trust"])).stdout).toContain(MOCK);
  expect(await agent.names()).toContain("mock__echo");
  writeFiles(proxy.workspace, { ".ptygate/policy.toml": `${text}cwd = "."\n` });
  expect(await agent.names()).toEqual([]);
  expect(proxy.count("start")).toBe(1);
});
