import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { describeOnService, holdRule, ROLES, serviceHost, sharedServiceHost } from "../support/daemon/service-host.js";
import { lacks } from "../support/programs.js";
import { button, freshBrowser, goTo, PATIENCE, screenOf, sees } from "./browser.js";
import { ask, connectPage, connectWithLink, messageWhere } from "./page-client.js";

const sharedHost = sharedServiceHost();

const linkOf = async (user) => (await user.cli("console", "--print")).stdout.trim();
const signIn = async (user) => connectWithLink(await linkOf(user));

async function allHistoryPages(page, query) {
  const pages = [];
  do pages.push((await ask(page, { op: "history", query: { ...query, cursor: pages.at(-1)?.cursor } })).value);
  while (pages.at(-1).cursor);
  return pages;
}

async function recordingOf(page, id) {
  const files = async () => (await ask(page, { op: "recordings", id })).value;
  await expect.poll(files, PATIENCE).toHaveLength(1);
  return (await files())[0];
}

describeOnService("on a service's console", () => {
  test("a new agent's policy is the system's, and an admin explains under it without root's rights", async () => {
    const host = await sharedHost();
    await host.root.sh(`mkdir -p ~/.config/ptygate; echo 'level = "off"' > ~/.config/ptygate/policy.toml`);
    await host.bob.sh("ln -s /etc/where-it-leads link");
    const olga = await signIn(host.olga);
    expect((await ask(olga, { op: "policies" })).value).toMatchObject([{ id: "new", level: "medium" }]);
    const { value } = await ask(olga, { op: "explain", policy: "new", command: "cat /home/bob/project/link" });
    expect(value.commands).toMatchObject([{ paths: [{ path: "/home/bob/project/link" }] }]);
  });

  test("a user gets all of their own, and nothing of another's by any message, also with its id", async () => {
    const host = await serviceHost();
    const [alice, bob] = await Promise.all([signIn(host.alice), signIn(host.bob)]);
    expect(bob.welcome).toMatchObject({ user: "bob", roles: ["agent"], rights: [] });
    const [hers, his] = [await host.alice.agent(), await host.bob.agent()];
    const own = await his.run("echo bobs-words");
    const { terminal } = await hers.run("echo alices-words");
    await host.carol.cli("approve", (await hers.run("touch held-1")).approval_id, "--for", "always");
    const { approval_id: id } = await hers.run("touch held-2");
    await his.call("terminal_read", { terminal });
    const [grant] = (await ask(alice, { op: "grants" })).value;
    const [policy] = (await ask(alice, { op: "policies" })).value;
    const file = await recordingOf(alice, terminal);

    const byId = (ids) => [
      { op: "answer", id: ids.id, decision: "approve" },
      { op: "answer", id: ids.id, decision: "deny" },
      { op: "secret", id: ids.id, value: "x" },
      { op: "revoke", id: ids.grant },
      { op: "kill", id: ids.terminal },
      { op: "watch", id: ids.terminal, watch: 1 },
      { op: "type", watch: 1, keys: "x" },
      { op: "recordings", id: ids.terminal },
      { op: "recording", file: ids.file, offset: 0 },
      { op: "explain", policy: ids.policy, command: "ls" },
    ];
    async function answers(ids) {
      const all = [];
      for (const call of byId(ids)) all.push(await ask(bob, call));
      return all.map(({ value, error }) => value ?? error.replace(/"[\w-]+"/, "ID"));
    }
    const absent = { id: "req-0", grant: "grant-0", terminal: "term-0", file: "0.cast", policy: "0" };
    expect(await answers({ id, grant: grant.id, terminal, file, policy: policy.id })).toEqual(await answers(absent));
    for (const call of [
      { op: "verify", again: true },
      { op: "freeze" },
      { op: "explain", policy: "new", command: "ls" },
    ]) {
      expect((await ask(bob, call)).error).toContain("may not");
    }
    expect((await host.bob.cli("console", "--reset")).stderr).toContain("may not");
    for (const op of ["grants", "policies", "asks"]) expect(await ask(bob, { op })).toHaveProperty("value");

    // A search gives the same answer whether or not it matches in another's records.
    const searched = (text) => allHistoryPages(bob, { text, limit: 1 });
    expect(await searched("alices-words")).toEqual(await searched("in no record"));
    expect(await allHistoryPages(bob, { principal: grant.principal })).toEqual([{ entries: [], unreadable: 0 }]);
    const erin = await signIn(host.erin);
    const { cursor } = (await ask(erin, { op: "history", query: { limit: 1 } })).value;
    expect((await ask(bob, { op: "history", query: { cursor } })).error).toContain("no longer open");
    const entries = (await allHistoryPages(bob, { limit: 1 })).flatMap((page) => page.entries);
    expect(entries.map(({ subject }) => subject)).toContain("echo bobs-words");
    expect(new Set(entries.map(({ seq }) => seq)).size).toBe(entries.length);
    const replayed = async () =>
      (await ask(bob, { op: "recording", file: await recordingOf(bob, own.terminal), offset: 0 })).value.lines.join();
    await expect.poll(replayed, PATIENCE).toContain("bobs-words");

    expect(JSON.stringify(bob.received)).not.toMatch(/\balice|held-|site\.marker","asked/);
    expect(bob.received.filter(({ event }) => event === "waiting")).toEqual([{ event: "waiting", ids: [] }]);
    await messageWhere(
      alice,
      ({ request }) => request?.id === id && request.cannot_approve.includes("their own agent"),
    );
    expect((await ask(alice, { op: "asks" })).value.rules).toMatchObject([{ rule: "site.marker", asked: 2 }]);
    expect((await ask(alice, { op: "answer", id, decision: "approve" })).error).toContain("their own agent");
    expect(await ask(alice, { op: "answer", id, decision: "deny" })).not.toHaveProperty("error");
  });

  test("a command is explained with its agent's rights, and not with the service's", async () => {
    const host = await sharedHost();
    await host.alice.sh("ln -s /var/tmp/alices-target link");
    await host.bob.sh("ln -s /var/tmp/bobs-target link");
    await host.bob.agent();
    const bob = await signIn(host.bob);
    const [{ id: policy }] = (await ask(bob, { op: "policies" })).value;
    const command = "cat /home/alice/project/link /home/bob/project/link";
    const explained = JSON.stringify(await ask(bob, { op: "explain", policy, command }));
    expect([explained.includes("bobs-target"), explained.includes("alices-target")]).toEqual([true, false]);
  });

  test("a link is only printed, as a user's agent could read a file in their home", async () => {
    const host = await sharedHost();
    const { stdout } = await host.carol.sh("BROWSER=true node /home/.installed/ptygate/dist/cli/main.js console");
    expect(stdout).toMatch(/^Open this link[\s\S]*#code=/);
    expect((await host.carol.sh("find ~ -type f")).stdout).toBe("");
  });

  test.concurrent("a role that is removed ends on an open page, whether it acts or only watches", async () => {
    const host = await serviceHost();
    const agent = await host.alice.agent();
    const { approval_id: id, terminal } = await agent.run("touch held");
    const link = await linkOf(host.carol);
    const [acting, watching] = [await connectWithLink(link), await signIn(host.dave)];
    expect(await ask(watching, { op: "watch", id: terminal, watch: 1 })).not.toHaveProperty("error");
    const groups = host.path("/etc/group");
    writeFileSync(groups, readFileSync(groups, "utf8").replace("carol,dave", ""));
    acting.socket.send(JSON.stringify({ n: 0, op: "answer", id, decision: "approve" }));
    expect(await Promise.all([acting.closeCode, watching.closeCode])).toEqual([1013, 1013]);
    expect(await host.alice.json("approvals")).toMatchObject([{ id }]);

    await host.running.service.stop();
    await host.startService();
    const again = await connectPage(new URL(link).origin, acting.welcome.pageKey);
    expect(again.welcome).toMatchObject({ user: "carol", roles: ["agent"], rights: [] });
  });

  test
    .skipIf(lacks("chromium"))
    .concurrent("a user works in their own terminal, and a page follows a change of roles", async ({ expect }) => {
      const host = await sharedHost();
      const [hers, his] = [await host.alice.agent(), await host.bob.agent()];
      await hers.run("touch held-by-alice");
      const { terminal } = await his.run("touch held-by-bob");
      const page = await (await freshBrowser()).newPage();
      await page.goto(await linkOf(host.bob));
      await sees(page, "It comes from their own agent");
      const offered = () => page.locator("main").getByRole("button").allInnerTexts();
      expect(await offered()).toEqual(["Deny"]);

      host.writePolicy(ROLES.replace('"@reviewers"', '"bob"') + holdRule());
      await sees(page, "held-by-alice");
      await expect.poll(offered, PATIENCE).toEqual(["Deny", "Approve", "Deny"]);
      host.writePolicy(ROLES + holdRule());
      await page.getByText("held-by-alice").first().waitFor({ state: "detached" });
      await sees(page, "It comes from their own agent");

      await goTo(page, "Terminals");
      await page.locator(`a[href$="${terminal}"]`).click();
      await button(page, "Take over").click();
      await page.keyboard.type("echo I-am-$(id -un)\n");
      await sees(screenOf(page), "I-am-bob");
      await goTo(page, "History");
      await sees(page.locator("summary"), "echo I-am-");
      expect(await page.content()).not.toMatch(/alice|chain/);
    });
});
