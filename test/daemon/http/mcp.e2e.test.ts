import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { shared } from "../../support/cleanup.js";
import {
  connectTo,
  httpGate,
  httpRequest,
  initialize,
  MODERN,
  openRequest,
  SOON,
} from "../../support/daemon/http-gate.js";
import { SDKS, SOURCES } from "../../support/daemon/site.js";

const approve = () => ({ action: "accept", content: { decision: "approve" } });

const sharedGate = shared(httpGate);
const sandboxedGate = shared(() => httpGate({ level: "medium" }));

describe.concurrent.each(SDKS)("the client %s", (sdk) => {
  test("finds its terminals on a later connection, and another token finds none", async () => {
    const gate = await sandboxedGate();
    const [mine, theirs] = [await gate.project(), await gate.project()];
    const first = await mine.agent({ sdk });
    expect(await first.run("kept=7; pwd")).toMatchObject({ status: "done", output: mine.workspace });
    await first.client.close();

    const { terminal, output } = await (await mine.agent({ sdk })).run("echo $kept");
    expect(output).toBe("7");
    const other = await theirs.agent({ sdk });
    expect((await other.call("terminal_list")).terminals).toEqual([]);
    expect(await other.call("terminal_read", { terminal })).toMatchObject({ code: "not_found" });
    const records = gate.records();
    expect(records.find((record) => record.type === "decision" && record.terminal === terminal).principal).toBe(
      mine.subject,
    );
    const signIns = gate.access("signed_in").map(({ subject }) => subject);
    const subjects = [mine.subject, theirs.subject];
    expect(signIns.filter((subject) => subjects.includes(subject))).toEqual(subjects);
  });

  test("puts a request to its user in a dialog, and a cancelled wait runs nothing", async () => {
    const gate = await sharedGate();
    const { token, has } = await gate.project({ ...SOURCES, "docs/a": "a", "docs/b": "b" });
    const asking = await gate.agent(token, { sdk, onDialog: approve });
    const held = await asking.run("rm -rf src");
    expect([held.status, has("src")]).toEqual(["needs_approval", true]);
    expect(await asking.confirm(held)).toMatchObject({ status: "done", exit_code: 0 });
    expect(has("src")).toBe(false);

    const agent = await gate.agent(token, { sdk });
    const second = await agent.run("rm -rf docs");
    const stop = new AbortController();
    await expect(agent.confirm(second, {}, { signal: stop.signal, onprogress: () => stop.abort() })).rejects.toThrow();
    await gate.operate("answer", { id: second.approval_id, decision: "approve" });
    expect(await agent.run("ls docs")).toMatchObject({ exit_code: 0 });
    expect(await agent.confirm(second)).toMatchObject({ status: "done" });
    expect(has("docs")).toBe(false);
  });
});

test.concurrent("an older client that keeps no stream open still gets its dialog", async () => {
  const project = await (await sharedGate()).project(SOURCES);
  const noStream = (url, init) => (init.method === "GET" ? new Response(null, { status: 405 }) : fetch(url, init));
  const agent = await project.agent({ onDialog: approve, fetch: noStream });
  expect(await agent.confirm(await agent.run("rm -rf src"))).toMatchObject({ status: "done" });
});

test.skipIf(process.platform !== "linux").concurrent.each([
  ["", "127.0.0.1"],
  ["2026-07-28", "127.0.0.1"],
  ["2026-07-28", "[::ffff:127.0.0.1]"],
])("a program in a terminal that has the token cannot answer the dialog (%s, %s)", async (revision, host) => {
  const gate = await sharedGate();
  const { token, has } = await gate.project(SOURCES);
  const agent = await gate.agent(token, { sdk: MODERN });
  const { approval_id } = await agent.run("rm -rf src");
  const args = [
    join(import.meta.dirname, "self-approver.js"),
    gate.url.replace("127.0.0.1", host),
    token,
    approval_id,
    revision,
  ];
  const { terminal } = await agent.call("terminal_open");
  const { output } = await agent.run(`node ${args.map((arg) => `'${arg}'`).join(" ")}`, { terminal });
  expect([output, has("src")]).toEqual([expect.stringMatching(/inside an agent's terminal/), true]);
  expect((await gate.operate("approvals")).map(({ id }) => id)).toContain(approval_id);

  await agent.call("terminal_close", { terminal: (await agent.call("terminal_list")).terminals[0].terminal });
  await promisify(execFile)(process.execPath, args.with(3, (await agent.run("rm -rf src")).approval_id));
  expect(has("src")).toBe(false);
});

test.concurrent("a call that is retried after its connection broke runs once", async ({ expect }) => {
  const project = await (await sharedGate()).project();
  const agent = await project.agent({ sdk: MODERN });
  const command = "echo ran >> count; until [ -e go ]; do sleep 0.05; done";
  const runs = () => readFileSync(join(project.workspace, "count"), "utf8");
  // A call that is cancelled while its shell still opens runs nothing.
  await agent.run("true");
  const stop = new AbortController();
  await expect(agent.run(command, {}, { signal: stop.signal, onprogress: () => stop.abort() })).rejects.toThrow();
  await agent.call("terminal_open", { command: "touch go" });
  await expect.poll(async () => (await agent.run("true")).status, SOON).toBe("done");

  expect(await agent.run(command)).toMatchObject({ status: "running", warning: expect.stringMatching(/not run/) });
  expect(runs()).toBe("ran\n");
  expect(await agent.run(command)).toMatchObject({ status: "done" });
  expect(await agent.run(command)).toMatchObject({ status: "done" });
  expect(runs()).toBe("ran\nran\nran\n");
});

test.concurrent("the URL chooses a toolset", async () => {
  const gate = await sharedGate();
  const { token } = await gate.project();
  for (const sdk of SDKS) {
    const { client } = await connectTo(`${gate.url}?toolset=pty`, token, { sdk });
    expect((await client.listTools()).tools.map(({ name }) => name)).not.toContain("terminal_run");
  }
  const { status, body } = await httpRequest(`${gate.url}?toolset=nope`, { token, body: initialize });
  expect([status, body]).toEqual([400, expect.stringContaining("?toolset= one of: core, pty")]);
});

describe.concurrent("a session", () => {
  const ping = { jsonrpc: "2.0", id: 1, method: "ping" };
  async function begin({ url }, token) {
    const headers = {
      "Mcp-Session-Id": (await httpRequest(url, { token, body: initialize })).headers["mcp-session-id"],
    };
    return {
      headers,
      status: async (as = token) => (await httpRequest(url, { token: as, headers, body: ping })).status,
    };
  }

  test("belongs to its subject alone, and the least recently used of too many is evicted", async () => {
    const gate = await sharedGate();
    const [mine, theirs] = [(await gate.project()).token, (await gate.project()).token];
    const [listening, idle, others] = [await begin(gate, mine), await begin(gate, mine), await begin(gate, theirs)];
    await openRequest(gate.url, { token: mine, headers: listening.headers });
    expect(await idle.status(theirs)).toBe(404);
    expect((await httpRequest(gate.url, { token: theirs, headers: idle.headers, method: "DELETE" })).status).toBe(404);
    expect(await idle.status()).toBe(200);

    for (let count = 0; count < 32; count++) await begin(gate, mine);
    expect([await listening.status(), await idle.status(), await others.status()]).toEqual([200, 404, 200]);
    await httpRequest(gate.url, { token: theirs, headers: others.headers, method: "DELETE" });
    expect(await others.status()).toBe(404);
  });

  test("ends with its agent, when that has been idle", async ({ expect }) => {
    const gate = await httpGate({ policy: "[terminal]\nidle_seconds = 1\n" });
    const session = await begin(gate, await gate.token("ci"));
    await expect.poll(async () => (await gate.operate("status")).clients, SOON).toEqual([]);
    expect(await session.status()).toBe(404);
  });

  test.each([
    ["alone", (cancel) => cancel],
    ["in a batch", (cancel) => [cancel]],
  ])("ends the stream of a batch once each of its calls is answered, or cancelled %s", async (_, wrap) => {
    const gate = await sharedGate();
    const { token } = await gate.project(SOURCES);
    const { approval_id } = await (await gate.agent(token, { sdk: MODERN })).run("rm -rf src");
    const { headers } = await begin(gate, token);
    const params = { name: "confirm_dangerous_command", arguments: { approval_id } };
    const body = [ping, { jsonrpc: "2.0", id: 2, method: "tools/call", params }];
    const batch = await openRequest(gate.url, { token, headers, body });
    const cancel = { jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId: 2 } };
    await httpRequest(gate.url, { token, headers, body: wrap(cancel) });
    const answers = (await text(batch)).match(/(?<=^data: ).+/gm).map((line) => JSON.parse(line));
    expect(answers).toMatchObject([
      { id: 1, result: {} },
      { id: 2, error: { message: "Cancelled." } },
    ]);
  });

  test("ends the stream of a cancelled call, and takes only so many open requests", async () => {
    const gate = await sharedGate();
    const { token, has } = await gate.project(SOURCES);
    const { approval_id } = await (await gate.agent(token, { sdk: MODERN })).run("rm -rf src");
    const { headers } = await begin(gate, token);
    const params = { name: "confirm_dangerous_command", arguments: { approval_id } };
    const wait = (id) =>
      openRequest(gate.url, { token, headers, body: { jsonrpc: "2.0", id, method: "tools/call", params } });
    const first = await wait("first");
    const cancel = { jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId: "first" } };
    await httpRequest(gate.url, { token, headers, body: cancel });
    expect(await text(first)).toBe("");

    const waits = await Promise.all(Array.from({ length: 129 }, (_, id) => wait(id)));
    expect(waits.filter(({ statusCode }) => statusCode !== 200)).toMatchObject([
      { statusCode: 429, headers: { "retry-after": expect.stringMatching(/^\d+$/) } },
    ]);
    for (const response of waits) response.destroy();
    await gate.operate("answer", { id: approval_id, decision: "approve" });
    expect([await gate.statusFor(token), has("src")]).toEqual([200, true]);
  });
});
