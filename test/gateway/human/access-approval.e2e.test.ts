import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { project } from "../../support/daemon/projects.js";
import { lacksSandbox } from "../../support/daemon/setups.js";
import { SDKS, SOURCES, site } from "../../support/daemon/site.js";
import { agentOf, CONFIRM } from "../../support/daemon/toolset-agent.js";
import { localServer } from "../../support/network/local-server.js";
import { lacks } from "../../support/programs.js";

const HELD = { status: "needs_approval" };
const REPLIED = { status: "done", exit_code: 0, output: expect.stringContaining("reply-") };
const naming = (text) => ({ message: expect.stringContaining(text) });
const accept = (content) => ({ action: "accept", content });

async function inNewTerminal(agent, command) {
  const { terminal } = await agent.call("terminal_open");
  return agent.run(command, { terminal });
}

describe.skipIf(lacksSandbox() || lacks("curl"))("a held connection", () => {
  test("names its host, program and command, and a plain approval lasts for that command", async () => {
    const [{ connect, cli, approvals, grants }, server] = [project(), await localServer()];
    const { run, confirm } = await connect();
    const command = `${server.curl} && ${server.curl}`;
    const held = await run(command);
    expect(held).toMatchObject({ ...HELD, ...naming(`\`curl\` is waiting to connect to ${server.host}`) });
    expect(await approvals()).toMatchObject([
      { kind: "connect", destination: { host: "localhost", port: server.port }, started_by: command, loss: [] },
    ]);
    expect(server.requests).toBe(0);
    const { stdout } = await cli(["approve", held.approval_id]);
    expect(stdout).toMatch(/Program +\S+curl\n[\s\S]*once \(default\)/);
    expect(stdout).toContain("Approved for the rest of this command. The program goes on now.");
    expect(await confirm(held)).toMatchObject({ ...REPLIED, output: "reply-1\nreply-2" });
    expect([await grants(), (await run(server.curl)).status]).toEqual([[], "needs_approval"]);
  });

  test("is denied with a result that names the host, and the log shows it under its command", async () => {
    const [{ connect, cli }, server] = [project(), await localServer()];
    const { run, confirm } = await connect();
    const held = await run(server.curl);
    await cli(["deny", held.approval_id, "--note", "Not that one."]);
    expect(await confirm(held)).toMatchObject({ status: "denied", note: "Not that one.", ...naming(server.host) });
    expect(server.requests).toBe(0);
    const { stdout } = await cli(["audit", "log", "--text", server.host, "--decision", "deny"]);
    expect(stdout).toMatch(
      new RegExp(`terminal_run .*\n.*exec.*\n.*ask +connect "${server.host}".*\n.*denied.*\n.*deny +connect`),
    );
  });

  test("with a grant for its terminal passes there for any program, and for no other port or terminal", async () => {
    const [{ connect, approve }, server, other] = [project(), await localServer(), await localServer()];
    const agent = await connect();
    const held = await agent.run(server.curl);
    await approve(held, { scope: "terminal" });
    await agent.confirm(held);
    const byNode = `cd / && node -e 'fetch("http://127.0.0.1:${server.port}").then((r) => r.text()).then(console.log)'`;
    expect(await agent.run(byNode)).toMatchObject(REPLIED);
    expect(await inNewTerminal(agent, server.curl)).toMatchObject(HELD);
    expect(await agent.run(other.curl)).toMatchObject(HELD);
  });

  test("goes on when another request's grant covers it", async () => {
    const [{ connect, approve, approvals, records }, server, other] = [
      project(),
      await localServer(),
      await localServer(),
    ];
    const agent = await connect();
    const held = [];
    for (const { curl } of [server, server, server, other]) held.push(await inNewTerminal(agent, curl));
    const waiting = async () => (await approvals()).map(({ id }) => held.findIndex((one) => one.approval_id === id));
    await approve(held[0], { scope: "terminal" });
    expect(await waiting()).toEqual([1, 2, 3]);
    const grant = await approve(held[1], { scope: "project" });
    expect(await waiting()).toEqual([3]);
    expect(await agent.confirm(held[2])).toMatchObject(REPLIED);
    const answer = { type: "approval", approval_id: held[2].approval_id, state: "approved", grant: grant.id };
    expect(records()).toContainEqual(expect.objectContaining(answer));
  });

  test("is remembered for a project or always, also by the next daemon, until that is revoked", async () => {
    const [{ connect, cli, json, home, workspace }, near, far] = [site(), await localServer(), await localServer()];
    const first = await connect();
    for (const [{ curl, host }, scope, extent] of [
      [near, "project", `in the workspace ${workspace}`],
      [far, "always", "in every workspace"],
    ]) {
      const held = await first.run(curl);
      const { stdout } = await cli(["approve", held.approval_id, "--for", scope]);
      expect(stdout).toMatch(new RegExp(`This allows ${host} .*${extent}.*\nApproved ${extent}`));
      expect(await first.confirm(held)).toMatchObject({ ...REPLIED, ...naming(extent) });
    }
    await cli(["stop"]);

    mkdirSync(join(home, "second"));
    const flags = [[], ["--workspace", join(home, "second")], ["--name", "stranger"]];
    const [same, second, stranger] = await Promise.all(flags.map((args) => connect({ args })));
    expect(await same.run(`${near.curl} && ${far.curl}`)).toMatchObject(REPLIED);
    expect(await second.run(far.curl)).toMatchObject(REPLIED);
    expect(await second.run(near.curl)).toMatchObject(HELD);
    expect(await stranger.run(far.curl)).toMatchObject(HELD);

    expect((await cli(["grants"])).stdout).toMatch(new RegExp(`for the project.*\n  ${near.host}\n.*${workspace}`));
    const [grant] = await json("grants");
    expect((await cli(["revoke", grant.id])).stdout).toContain(near.host);
    expect(await same.run(near.curl)).toMatchObject(HELD);
    expect((await cli(["audit", "verify"])).code).toBe(0);
  });

  test.each(SDKS)("is answered in the dialog of SDK %s, with a scope that it offers", async (sdk) => {
    const [{ connect, grants }, server] = [project(), await localServer()];
    const replies = [{ scope: "forever" }, {}, { scope: "project" }];
    const forms = [];
    const onDialog = (form) => forms.push(form) && accept({ decision: "approve", ...replies.shift() });
    const { run, confirm } = await connect({ sdk, onDialog });
    const held = await run(server.curl);
    expect(await confirm(held)).toMatchObject(HELD);
    expect(forms[0].message.split("\n", 2)).toEqual([`Connect to ${server.host}`, `By curl, for: ${server.curl}`]);
    expect(forms[0].requestedSchema.properties.scope).toMatchObject({
      enum: ["once", "terminal", "project", "always"],
      default: "once",
    });
    expect(await confirm(held)).toMatchObject({ ...REPLIED, ...naming("for the rest of this command") });
    expect(await confirm(await run(server.curl))).toMatchObject({ ...REPLIED, ...naming("in the workspace") });
    expect(await grants()).toMatchObject([{ scope: "project", covers: [{ subject: server.host }] }]);
  });

  test("is answered at a keyboard, where a wider scope is described and confirmed", async () => {
    const [{ connect, atKeyboard, json }, server] = [site(), await localServer()];
    const person = atKeyboard(["approvals", "--watch"]);
    const { run, confirm } = await connect();
    const held = await run(server.curl);
    await person.next(/Approve\? \[y\]es, once \/ for this \[t\]erminal \/ for this \[p\]roject \/ \[a\]lways/);
    person.type("p\r");
    await person.next(new RegExp(`This allows ${server.host} .*Grant it\\?`, "s"));
    expect(await json("grants")).toEqual([]);
    person.type("y\r");
    expect(await confirm(held)).toMatchObject(REPLIED);
    expect(await json("grants")).toMatchObject([{ scope: "project" }]);
  });

  test("is not made by `ptygate run` without a keyboard", async () => {
    const [{ cli }, server] = [project(), await localServer()];
    const { code, stderr } = await cli(["run", "--", server.curl]);
    expect([code, server.requests]).toEqual([1, 0]);
    expect(stderr).toMatch(new RegExp(`connect to ${server.host}.*That connection was not made`, "s"));
  });

  const inSession = (open, tool, argumentsOf) => async (agent, line) => {
    const opened = await agent.call(...open);
    return [tool, { session_id: opened.session_id ?? opened, ...argumentsOf(line) }];
  };
  test.each([
    [
      "pty",
      inSession(["pty_spawn", { command: "bash" }], "pty_prompt", (line) => ({
        data: `${line}\n`,
        patterns: ["reply-"],
      })),
    ],
    ["sessions", inSession(["create_local_session"], "send_input", (input) => ({ input, wait_for: "reply-" }))],
    ["control", inSession(["open_terminal"], "send_input", (line) => ({ input_text: `${line}\n` }))],
    ["tmux", async (_agent, command) => ["run_in_terminal", { command }]],
  ])("is confirmed in the toolset %s", async (toolset, callFor) => {
    const [place, server] = [project(), await localServer()];
    const agent = await agentOf(place, toolset, { onDialog: () => accept({ decision: "approve" }) });
    await agent.call(...(await callFor(agent, server.curl)));
    const { id } = await place.nextRequest();
    const { value, notice, isError } = await agent.ask(CONFIRM, { approval_id: id });
    expect([isError, JSON.stringify([value, notice])]).toEqual([false, expect.stringContaining(server.host)]);
    await expect.poll(() => server.requests, { timeout: 30_000 }).toBe(1);
  });
});

describe.skipIf(lacksSandbox() || lacks("ssh"))("a credential's use", () => {
  /** The server does not speak SSH, so the command fails once it has been let through. */
  async function heldLogin(place, options) {
    const [agent, { port, host }] = [await place.connect(options), await localServer()];
    const command = `ssh -4 -F /dev/null -p ${port} localhost true`;
    const held = await agent.run(command);
    expect(held).toMatchObject({ ...HELD, ...naming(`log in over SSH at ${host}`) });
    return { ...agent, held, host, again: async () => (await agent.run(command)).status };
  }

  test.each([
    [[], "in terminal", "done"],
    [["--for", "once"], "for the rest of this command", "needs_approval"],
  ])("approved with %j holds %s", async (flags, extent, next) => {
    const place = project();
    const { held, host, confirm, again } = await heldLogin(place);
    expect(held).toMatchObject(naming("A plain approval holds in terminal"));
    const { stdout } = await place.cli(["approve", held.approval_id, ...flags]);
    expect(stdout).toContain(`Covers      ${host} and SSH login at ${host}`);
    expect(stdout).toMatch(new RegExp(`terminal \\(default\\).*\nApproved ${extent}`, "s"));
    expect([(await confirm(held)).status, await again()]).toEqual(["done", next]);
  });

  test("holds for the terminal after a dialog's plain approval, as the dialog says", async () => {
    const forms = [];
    const onDialog = (form) => forms.push(form) && accept({ decision: "approve" });
    const { held, confirm, again } = await heldLogin(project(), { onDialog });
    expect(await confirm(held)).toMatchObject({ status: "done", ...naming("until it closes") });
    expect(forms[0].message.split("\n")[2]).toContain("until it closes");
    expect([forms[0].requestedSchema.properties.scope.enum[0], await again()]).toEqual(["terminal", "done"]);
  });

  test("holds for the terminal after a yes at a keyboard, as the prompt says", async () => {
    const place = site();
    const person = place.atKeyboard(["approvals", "--watch"]);
    const { held, confirm, again } = await heldLogin(place);
    await person.next(/Approve\? \[y\]es, for this terminal \/ \[o\]nce/);
    person.type("y\r");
    await person.next(/This allows .*until it closes/);
    expect([(await confirm(held)).status, await again()]).toEqual(["done", "done"]);
  });
});

test("a command gets no grant for a project, and none from a dialog", async () => {
  const { connect, cli, grants } = project({ files: SOURCES });
  const forms = [];
  const onDialog = (form) => forms.push(form) && accept({ decision: "approve", scope: "always" });
  const { run, confirm } = await connect({ onDialog });
  const held = await run("rm -rf src");
  expect(await cli(["approve", held.approval_id, "--for", "project"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("only for connections and credentials. Choose one of: once, terminal, always."),
  });
  expect(await confirm(held)).toMatchObject({ status: "done" });
  expect([forms[0].requestedSchema.properties.scope, await grants()]).toEqual([undefined, []]);
});
