import { once } from "node:events";
import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { WebSocketServer } from "ws";
import { onCleanup } from "../../support/cleanup.js";
import { humanSocketIn } from "../../support/daemon/operator.js";
import { SOURCES, site } from "../../support/daemon/site.js";
import { lacks } from "../../support/programs.js";
import { button, freshBrowser, goTo, PATIENCE, screenOf, sees } from "../browser.js";
import { ask, connectPage, connectWithToken, messageWhere } from "../page-client.js";

const QUORUM = "[approval]\nquorum = 2\n";

async function siteWithTokens(options) {
  const place = site({ files: SOURCES, ...options });
  const agent = await place.connect();
  const operate = humanSocketIn(join(place.gate, "run"));
  const origin = (await operate("status")).console.url;
  const create = (name, role, person) =>
    operate("token-create", { name, role, person, folder: place.workspace, lifeMs: 3_600_000 });
  const signIn = async (...request) => connectWithToken(origin, await create(...request));
  async function pageWith(token, browser) {
    const page = await (await freshBrowser(browser)).newPage();
    await page.goto(origin);
    await enter(page, token);
    return page;
  }
  const accesses = () => place.records().filter(({ type, via }) => type === "access" && via === "console");
  return { ...place, operate, agent, origin, create, signIn, pageWith, accesses };
}

async function enter(page, token) {
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
}

test.concurrent("each role can do what it is for, and is refused all else", async ({ expect }) => {
  const { agent, signIn, operate, records, workspace } = await siteWithTokens();
  const granted = await agent.run("git push --force");
  await operate("answer", { id: granted.approval_id, decision: "approve", scope: "always" });
  await agent.confirm(granted);
  const { terminal } = await agent.call("terminal_open", {});
  await agent.run('read -rs -p "Password: " pw', { terminal });
  const secret = await agent.call("terminal_secret", { terminal, wait_ms: 0 });
  const held = await agent.run("rm -rf src");
  const [grant] = await operate("grants");
  const pages = {};
  for (const role of ["auditor", "approver", "admin"]) pages[role] = await signIn(role, role);
  const [{ id: policy }] = (await ask(pages.auditor, { op: "policies" })).value;
  const recordings = async (page) => (await ask(page, { op: "recordings", id: held.terminal })).value;
  await expect.poll(() => recordings(pages.auditor), PATIENCE).toHaveLength(1);
  const [file] = await recordings(pages.auditor);

  // Each row has the call, the refused roles and the allowed roles. The allowed go last, since some calls cannot be
  // repeated.
  const calls = [
    [{ op: "grants" }, [], ["auditor", "approver", "admin"]],
    [{ op: "verify", again: false }, ["approver"], ["auditor", "admin"]],
    [{ op: "recording", file, offset: 0 }, ["approver"], ["auditor", "admin"]],
    [{ op: "explain", policy, command: "ls" }, ["auditor", "approver"], ["admin"]],
    [{ op: "explain", policy: "new", command: "ls" }, ["auditor", "approver"], ["admin"]],
    [{ op: "watch", id: held.terminal, watch: 1 }, ["auditor"], ["approver", "admin"]],
    [{ op: "take", watch: 1 }, ["auditor", "approver"], ["admin"]],
    [{ op: "type", watch: 1, keys: ": typed\r" }, ["auditor", "approver"], ["admin"]],
    [{ op: "give-back", watch: 1 }, ["auditor", "approver"], ["admin"]],
    [{ op: "secret", id: secret.approval_id, value: "a secret" }, ["auditor"], ["approver"]],
    [{ op: "answer", id: held.approval_id, decision: "deny" }, ["auditor"], []],
    [{ op: "answer", id: held.approval_id, decision: "approve" }, ["auditor"], ["approver"]],
    [{ op: "revoke", id: grant.id }, ["auditor"], ["approver"]],
    [{ op: "kill", id: terminal }, ["auditor"], ["approver"]],
    [{ op: "freeze" }, ["auditor", "approver"], ["admin"]],
    [{ op: "thaw" }, ["auditor", "approver"], ["admin"]],
  ];
  for (const [call, refused, allowed] of calls) {
    for (const role of [...refused, ...allowed]) {
      const { error } = await ask(pages[role], call);
      const wanted = refused.includes(role) ? expect.stringMatching(/may not|no such|no longer shows/) : undefined;
      expect(error, `${role}: ${call.op}`).toEqual(wanted);
    }
  }
  const byWhom = (kind) => records().flatMap(({ type, by, via }) => (type === kind && via === "console" ? by : []));
  expect([byWhom("input"), byWhom("secret")]).toEqual([["admin"], ["approver"]]);

  const history = { op: "history", query: {} };
  expect(JSON.stringify(await ask(pages.auditor, history))).toContain(workspace);
  expect((await ask(pages.approver, history)).value.entries).toEqual([]);
  expect((await ask(pages.auditor, { op: "asks" })).value.rules).not.toEqual([]);
  expect((await ask(pages.approver, { op: "asks" })).value.rules).toEqual([]);
  expect(await recordings(pages.approver)).toEqual([]);
});

test.concurrent("a token that is revoked or expires ends an open page, and a later one of its name lets no old page in", async () => {
  const { agent, signIn, create, operate, origin, gate } = await siteWithTokens();
  const { approval_id: id } = await agent.run("rm -rf src");
  const [acting, away] = [await signIn("ann", "approver"), await signIn("bob", "approver")];
  away.socket.close();
  await operate("token-revoke", { name: "ann" });
  acting.socket.send(JSON.stringify({ n: 0, op: "answer", id, decision: "approve" }));
  expect(await acting.closeCode).toBe(4401);
  expect(await operate("approvals")).toMatchObject([{ id }]);

  await operate("token-revoke", { name: "bob" });
  await create("bob", "admin");
  for (const secret of [away.welcome.pageKey, away.welcome.token])
    expect((await connectPage(origin, secret)).closed).toBe(4401);

  const brief = await create("cy", "auditor");
  const expiring = await connectWithToken(origin, brief);
  expect(expiring.welcome).toMatchObject({ user: "cy" });
  const file = join(gate, "tokens.json");
  const expired = readFileSync(file, "utf8").replace(/(?<="expires_at": ")[^"]+/g, new Date().toISOString());
  writeFileSync(`${file}.new`, expired);
  renameSync(`${file}.new`, file);
  expect(await expiring.closeCode).toBe(4401);
  expect((await connectWithToken(origin, brief)).closed).toBe(4401);
});

test.concurrent("a flood of bad sign-ins is refused and recorded as a count, and locks no valid one out", async () => {
  const { create, origin, accesses, cli, gate } = await siteWithTokens();
  const [good, agents] = [await create("ann", "auditor"), await create("bot", "agent")];
  expect((await connectWithToken(origin, agents)).closed).toBe(4403);
  const flood = Array.from({ length: 100 }, (_, at) =>
    at % 2 ? connectPage(origin, `guess ${at}`) : connectWithToken(origin, `ptg_guess${at}`),
  );
  const page = await connectWithToken(origin, good);
  expect(new Set((await Promise.all(flood)).map(({ closed }) => closed))).toEqual(new Set([4401]));
  expect((await connectPage(origin, page.welcome.token)).welcome).toMatchObject({ user: "ann", roles: ["auditor"] });
  await cli(["stop"]);
  const withState = (wanted) => accesses().filter(({ state }) => state === wanted);
  expect(withState("signed_in")).toMatchObject([{ by: "ann", subject: "token/ann", address: "127.0.0.1" }]);
  expect(withState("refused")).toMatchObject([
    { subject: "token/bot" },
    ...Array(4).fill({ address: "127.0.0.1" }),
    { message: "96 more within a minute." },
  ]);
  const stored = ["console.json", "daemon.log"].map((name) => readFileSync(join(gate, name), "utf8"));
  expect(JSON.stringify([stored, accesses()])).not.toMatch(/ptg_|guess/);
});

test.concurrent("one person with two tokens is not a quorum of two", async () => {
  const { agent, signIn, has } = await siteWithTokens({ policy: QUORUM });
  const held = await agent.run("rm -rf src");
  const approve = { op: "answer", id: held.approval_id, decision: "approve" };
  const [laptop, phone] = [await signIn("ann", "approver"), await signIn("phone", "admin", "ann")];
  expect((await ask(laptop, approve)).value).toEqual({ still_waits: true, dialog_open: false });
  await messageWhere(phone, ({ request }) => request?.cannot_approve?.includes("already approved"));
  expect((await ask(phone, approve)).error).toContain("already approved");
  expect([(await agent.confirm(held, { wait_ms: 0 })).status, has("src")]).toEqual(["needs_approval", true]);
});

describe.skipIf(lacks("chromium")).concurrent("in the console", () => {
  test("the sign-in page says why a token is refused, and an auditor is offered only what they may do", async () => {
    const { agent, create, pageWith, operate } = await siteWithTokens();
    const held = await agent.run("echo shown-$((6 * 7))").then(() => agent.run("rm -rf src"));
    const page = await pageWith("ptg_mistyped");
    await sees(page, "This token signs nobody in");
    await enter(page, await create("bot", "agent"));
    await sees(page, "This is an agent's token");
    await enter(page, ` ${await create("ann", "auditor")}\n`);
    await sees(page.getByRole("article"), "ann may not approve a request");
    expect(await page.getByRole("region", { name: "Signed in as" }).innerText()).toBe("ann\nauditor");
    const offered = async () => (await page.getByRole("button").allInnerTexts()).filter((name) => !/notif/.test(name));
    expect(await offered()).toEqual(["Sign out"]);
    await goTo(page, "Terminals");
    await page.locator(`a[href$="${held.terminal}"]`).click();
    await sees(page, "Replay of");
    await goTo(page, "History");
    await sees(page, "The chain verifies.");
    await goTo(page, "Policy");
    await sees(page, "Rules that ask most");
    expect(await button(page, "Explain").count()).toBe(0);
    await operate("token-revoke", { name: "ann" });
    await sees(page, "You are signed out");
    expect(await page.evaluate(() => JSON.stringify(localStorage))).not.toContain("ptg_");
  });

  test("two approvers make a quorum, which moves no button, and they watch without typing", async () => {
    const { agent, create, pageWith, has, records } = await siteWithTokens({ policy: QUORUM });
    const [ann, bob] = [
      await pageWith(await create("ann", "approver")),
      await pageWith(await create("bob", "approver")),
    ];
    const held = await agent.run("rm -rf src");
    await sees(bob, "0 of 2 approvals");
    const places = () => Promise.all([ann, bob].map((page) => button(page, "Approve").boundingBox()));
    await sees(ann, "0 of 2 approvals");
    const before = await places();
    await button(ann, "Approve").click();
    await sees(bob, "1 of 2 approvals, by ann.");
    await sees(ann, "ann has already approved");
    expect([await button(ann, "Approve").isDisabled(), await places(), has("src")]).toEqual([true, before, true]);
    await button(bob, "Approve").click();
    expect(await agent.confirm(held)).toMatchObject({ status: "done" });

    expect(await ann.getByRole("navigation").getByRole("link").allInnerTexts()).toEqual([
      "Requests",
      "Terminals",
      "Policy",
    ]);
    await goTo(ann, "Terminals");
    await ann.locator(`a[href$="${held.terminal}"]`).click();
    await sees(ann, "You only watch");
    await ann.locator(".xterm").click();
    await ann.keyboard.type("echo no\n");
    await agent.run("echo live-$((6 * 7))");
    await sees(screenOf(ann), "live-42");
    expect(await ann.locator("main").getByRole("button").allInnerTexts()).toEqual(["End terminal"]);
    expect(records().filter(({ type }) => type === "input")).toEqual([]);
  });

  test("an admin freezes and thaws, and everyone sees it", async () => {
    const { agent, create, pageWith, accesses } = await siteWithTokens();
    const [admin, other] = [
      await pageWith(await create("ann", "admin")),
      await pageWith(await create("bob", "approver")),
    ];
    await button(admin, "Freeze…").click();
    await admin.getByLabel("Why").fill("<b>An incident</b>");
    await button(admin, "Freeze all agents").click();
    await sees(other.getByRole("alert"), /All agents are frozen, by ann since .*: <b>An incident<\/b>/);
    expect(await other.getByRole("button", { name: /Freeze|Thaw/ }).count()).toBe(0);
    expect(await agent.run("true")).toMatchObject({ code: "frozen" });
    await button(admin, "Thaw…").click();
    await button(admin, "Thaw all agents").click();
    await other.getByRole("alert").waitFor({ state: "detached" });
    expect(await agent.run("true")).toMatchObject({ status: "done" });
    expect(accesses().slice(-2)).toMatchObject([
      { state: "frozen", by: "ann" },
      { state: "thawed", by: "ann" },
    ]);
  });

  test("a sign-in page that was left open gives no token to a program that has taken the port", async () => {
    const { origin, create, cli } = await siteWithTokens();
    const token = await create("ann", "admin");
    const page = await (await freshBrowser()).newPage();
    await page.goto(origin);
    await sees(page, "Sign in to the console");
    await cli(["stop"]);
    const [server, received] = [createServer(), []];
    new WebSocketServer({ server }).on("connection", (socket) =>
      socket.on("message", (data) => {
        received.push(JSON.parse(data));
        socket.send('{"proof":"00"}');
      }),
    );
    onCleanup(() => void server.close());
    await once(server.listen(new URL(origin).port, "127.0.0.1"), "listening");
    await enter(page, token);
    await sees(page, "Another program answers at this address");
    expect(received.map(Object.keys)).toEqual([["hash", "nonce"]]);
  });
});
