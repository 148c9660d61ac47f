import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { finished } from "node:stream/promises";
import { expect, test } from "vitest";
import { httpGate, httpRequest, initialize, MODERN, openRequest, SOON } from "../support/daemon/http-gate.js";
import { SOURCES, site } from "../support/daemon/site.js";

const DAY_MS = 86_400_000;

test("a token is shown once, stored as a hash, listed, recorded, and valid after a restart", async () => {
  const gate = await httpGate();
  const { stdout } = await gate.cli(["token", "create", "--name", "ci", "--role", "agent", "--person", "ada"]);
  expect(stdout).toMatch(/^ptg_[\w-]{43}\n$/);
  const token = stdout.trim();
  const [listed] = await gate.json("token", "list");
  expect(listed).toMatchObject({ name: "ci", role: "agent", person: "ada", workspace: gate.workspace, expired: false });
  expect(Date.parse(listed.expires_at) - Date.parse(listed.created_at)).toBe(30 * DAY_MS);
  expect(gate.access("token_created")).toMatchObject([{ subject: "token/ci", role: "agent", via: "cli" }]);
  await (await gate.agent(token)).run("true");
  await gate.statusFor(`${token}x`);

  const file = join(gate.gate, "tokens.json");
  expect(statSync(file).mode & 0o777).toBe(0o600);
  const everything = [readFileSync(file, "utf8"), gate.log.all(), gate.records(), listed];
  expect(JSON.stringify(everything)).not.toContain(token.slice(4, 24));

  await gate.cli(["stop"]);
  await gate.cli(["token", "list"]);
  expect((await httpRequest((await gate.operate("status")).http.url, { token, body: initialize })).status).toBe(200);
});

test("an invalid request for a token is refused, with the cause", async () => {
  const here = site();
  const create = (flags, options) =>
    here.cli(["token", "create", "--name", "ci", "--role", "agent", ...flags], options);
  const cases = [
    [["--name", "a/b"], /--name is not a name/],
    [["--person", "jwt/x"], /--person is not a name/],
    [["--role", "root"], /Allowed choices/],
    [["--expires", "soon"], /--expires cannot be "soon"/],
    [["--expires", "0d"], /out of range/],
    [["--workspace", "nowhere"], /is not a folder/],
    [["--role", "auditor", "--workspace", "."], /Only an agent has a workspace/],
    [["--run-as", "someone-else"], /Only a service can run shells as/],
    [[], /too wide/, { cwd: here.home }],
    [[], /too wide/, { cwd: "/" }],
  ];
  for (const [flags, cause, options] of cases) {
    const { code, stdout, stderr } = await create(flags, options);
    expect([code > 0, stdout, stderr]).toEqual([true, "", expect.stringMatching(cause)]);
  }
  expect((await create(["--expires", "12 Hours"])).code).toBe(0);
  expect((await create([])).stderr).toMatch(/There is one named "ci" already/);
  expect(await here.cli(["token", "revoke", "other"])).toMatchObject({ code: 2 });
  const lifetimeOf = ({ created_at, expires_at }) => Date.parse(expires_at) - Date.parse(created_at);
  expect((await here.json("token", "list")).map(lifetimeOf)).toEqual([DAY_MS / 2]);
});

test("http.workspace applies to a token that names none", async () => {
  const gate = await httpGate({ policy: 'workspace = "~/other"\n', homeFiles: { "other/a": "" } });
  expect((await (await gate.agent(await gate.token("ci"))).run("pwd")).output).toBe(join(gate.home, "other"));
});

test("revoking ends a token's streams, calls, requests, terminals and grants, and no other's", async () => {
  const gate = await httpGate({ files: { ...SOURCES, "docs/a": "a", "docs/b": "b" } });
  const [token, other] = [await gate.token("ci"), await gate.agent(await gate.token("other"))];
  await other.run("kept=1");
  const agent = await gate.agent(token, { sdk: MODERN });
  const { terminal } = await agent.call("terminal_open");
  await agent.call("terminal_control", { terminal, action: "detach" });
  const { approval_id: id } = await agent.run("rm -rf docs");
  await gate.operate("answer", { id, decision: "approve", scope: "always" });
  expect(await gate.operate("grants")).toHaveLength(1);
  const held = await agent.run("rm -rf src");
  const { headers } = await httpRequest(gate.url, { token, body: initialize });
  const stream = await openRequest(gate.url, { token, headers: { "Mcp-Session-Id": headers["mcp-session-id"] } });
  const ends = [agent.confirm(held), finished(stream.resume())].map((end) => expect(end).rejects.toThrow());

  expect(await gate.cli(["token", "revoke", "ci"])).toMatchObject({ code: 0 });
  await Promise.all(ends);
  expect(await gate.statusFor(token)).toBe(401);
  expect([await gate.operate("approvals"), await gate.operate("grants")]).toEqual([[], []]);
  expect(await gate.operate("ls")).toMatchObject([{ principal: "token/other" }]);
  expect((await other.run("echo $kept")).output).toBe("1");
  expect(gate.access("token_revoked")).toMatchObject([{ subject: "token/ci" }]);

  const next = await gate.agent(await gate.token("ci"));
  expect((await next.call("terminal_list")).terminals).toEqual([]);
  expect([await gate.statusFor(token), gate.has("src")]).toEqual([401, true]);
});

test("expiry ends a token's waiting call, request and terminals", async () => {
  const gate = await httpGate({ files: SOURCES });
  const token = await gate.token("ci");
  const agent = await gate.agent(token, { sdk: MODERN });
  await agent.run("true");
  await agent.call("terminal_control", { action: "detach" });
  const waiting = agent.confirm(await agent.run("rm -rf src"));
  const file = join(gate.gate, "tokens.json");
  writeFileSync(file, readFileSync(file, "utf8").replace(/(?<="expires_at": ")[^"]+/, new Date().toISOString()));

  await expect(waiting).rejects.toThrow();
  expect(await httpRequest(gate.url, { token, body: initialize })).toMatchObject({
    status: 401,
    body: expect.stringMatching(/expired/),
  });
  await expect.poll(() => gate.operate("ls"), SOON).toEqual([]);
  expect(await gate.operate("approvals")).toEqual([]);
  expect(await gate.json("token", "list")).toMatchObject([{ expired: true }]);
});

test("a damaged store lets nobody in, and loses nothing", async () => {
  const gate = await httpGate();
  const token = await gate.token("ci");
  const agent = await gate.agent(token, { sdk: MODERN });
  await agent.run("kept=1");
  const file = join(gate.gate, "tokens.json");
  const good = readFileSync(file, "utf8");
  writeFileSync(file, good.slice(0, 40));
  expect(await gate.statusFor(token)).toBe(503);
  expect((await gate.cli(["token", "create", "--name", "b", "--role", "admin"])).stderr).toMatch(/cannot be read/);
  expect(readFileSync(file, "utf8")).toBe(good.slice(0, 40));
  writeFileSync(file, good);
  expect((await agent.run("echo $kept")).output).toBe("1");
});
