import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { lacksSandbox } from "../../support/daemon/setups.js";
import { SOURCES } from "../../support/daemon/site.js";
import { localServer } from "../../support/network/local-server.js";
import { lacks } from "../../support/programs.js";
import { writeFiles } from "../../support/scratch.js";
import { button, goTo, PATIENCE, sees, sharedConsole } from "../browser.js";

const MARKER_RULE = '[[rule]]\nid = "team.marker"\ndecision = "ask"\nprogram = "touch"\nreason = "For the test."\n';
const openConsole = sharedConsole({ policy: MARKER_RULE });

const cardOf = (page, { approval_id }) => page.getByRole("article", { name: approval_id });

describe.skipIf(lacks("chromium"))("in the console", () => {
  test("a request shows what is at stake, and one click approves it once", async () => {
    const { page, agent, has, records, operate, workspace } = await openConsole();
    await agent.run("echo earlier-$((40 + 2))");
    const held = await agent.run("ls && rm -rf src");
    const card = cardOf(page, held);
    expect(await card.locator("mark").innerText()).toBe("rm -rf src");
    for (const text of ["files.delete-many", "2 files; 2 uncommitted", workspace, "earlier-42"]) {
      expect(await card.innerText()).toContain(text);
    }
    expect(await page.title()).toBe("(1) ptygate");
    const result = agent.confirm(held, { justification: "It is generated." });
    await sees(card.getByRole("region", { name: "The agent's words" }), "It is generated.");
    await button(page, "Approve").click();
    expect(await result).toMatchObject({ status: "done", exit_code: 0 });
    expect(has("src")).toBe(false);
    expect(records().find(({ type }) => type === "approval")).toMatchObject({ via: "console", scope: "once" });
    expect(await operate("grants")).toEqual([]);
    await sees(page, "Nothing waits for you");
  });

  test("a card follows the work at stake, and its approval covers what it shows", async () => {
    const { page, agent, has, workspace } = await openConsole();
    const held = await agent.run("rm -rf src");
    await sees(cardOf(page, held), "2 files; 2 uncommitted");
    writeFiles(workspace, { "src/c.txt": "c", "src/d.txt": "d" });
    await sees(cardOf(page, held), "4 files; 4 uncommitted");
    await button(page, "Approve").click();
    expect(await agent.confirm(held)).toMatchObject({ status: "done", exit_code: 0 });
    expect(has("src")).toBe(false);
  });

  test("a request is denied by keyboard alone, with a note that the agent gets", async () => {
    const { page, agent, has } = await openConsole({ browser: { viewport: { width: 360, height: 740 } } });
    const held = await agent.run("rm -rf src");
    await page.locator(".buttons button:enabled").first().waitFor();
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(360);
    const isAtNote = () => page.evaluate(() => document.activeElement.ariaLabel === "Note for the agent");
    for (let presses = 0; presses < 20 && !(await isAtNote()); presses++) await page.keyboard.press("Tab");
    await page.keyboard.type("Move it instead.");
    await page.keyboard.press("Tab");
    await page.keyboard.press("Enter");
    const result = await agent.confirm(held);
    expect(result.status).toBe("denied");
    expect(JSON.stringify(result)).toContain("Move it instead.");
    expect(has("src")).toBe(true);
  });

  test("a grant is given, listed and revoked", async () => {
    const { page, agent, operate } = await openConsole();
    const held = await agent.run("touch marker");
    await page.getByLabel("Always").check();
    await sees(page, "until you revoke it");
    await button(page, "Approve").click();
    await agent.confirm(held);
    expect(await operate("grants")).toMatchObject([{ scope: "always", command: "touch marker" }]);
    await goTo(page, "Policy");
    const asks = page.getByRole("region", { name: "Rules that ask most" });
    await sees(asks.getByRole("listitem").filter({ hasText: "team.marker" }), "1 asked, 1 approved, 0 denied");
    await button(page, "Revoke").click();
    await sees(page, "There are none.");
    expect(await operate("grants")).toEqual([]);
  });

  test.skipIf(lacksSandbox() || lacks("curl"))("a host is allowed for a project, listed and revoked", async () => {
    const { page, agent, operate, workspace } = await openConsole({
      browser: { viewport: { width: 360, height: 740 } },
    });
    const server = await localServer();
    const held = await agent.run(`${server.curl} -A '<b>bold</b>'`);
    const card = cardOf(page, held);
    expect(await card.locator(".command").innerText()).toBe(`connect to ${server.host}`);
    const text = await card.innerText();
    for (const part of ["/curl", server.curl, "<b>bold</b>", "for the rest of this command."])
      expect(text).toContain(part);
    expect(text).not.toMatch(/Runs|Would lose|Undo/);
    expect([await card.getByLabel("Once").isChecked(), await page.locator("b").count()]).toEqual([true, 0]);
    await card.getByLabel("For this project").check();
    expect(await card.evaluate((element) => element.scrollWidth - element.clientWidth)).toBe(0);
    await sees(card.locator("footer"), `in the workspace ${workspace}`);
    await button(page, "Approve").click();
    await sees(card.getByRole("status"), `Approved in the workspace ${workspace}`);
    expect(await agent.confirm(held)).toMatchObject({ status: "done", output: "reply-1" });
    await goTo(page, "History");
    await sees(page.locator("summary").filter({ hasText: server.curl }), "judge.local-service");
    await goTo(page, "Policy");
    const grants = page.getByRole("region", { name: "Standing grants" });
    await sees(grants.getByRole("listitem").filter({ hasText: server.host }), `in the workspace ${workspace}`);
    await sees(page.getByRole("listitem").filter({ hasText: "judge.local-service" }), "1 asked, 1 approved");
    await button(page, "Revoke").click();
    await sees(page, "There are none.");
    const again = await agent.run(server.curl);
    expect(again.status).toBe("needs_approval");
    await operate("answer", { id: again.approval_id, decision: "deny" });
  });

  test("a secret reaches its prompt, and neither the agent nor the log", async () => {
    const script = 'read -rsp "Password: " word; echo "$word" > got; echo; echo thanks';
    const { page, agent, workspace, records } = await openConsole({ files: { "ask.sh": script } });
    const { terminal } = await agent.run("bash ask.sh");
    await agent.call("terminal_read", { terminal, view: "screen", wait_for: ["Password"] });
    const held = await agent.call("terminal_secret", { terminal, prompt: "To deploy", wait_ms: 0 });
    await sees(page, "bash is a shell");
    expect(await button(page, "Approve").count()).toBe(0);
    await page.getByLabel("Secret", { exact: true }).fill("correct horse");
    await button(page, "Send secret").click();
    const result = await agent.confirm(held);
    await expect.poll(() => readFileSync(join(workspace, "got"), "utf8"), PATIENCE).toBe("correct horse\n");
    expect(records().find(({ type }) => type === "secret")).toMatchObject({ via: "console" });
    expect(JSON.stringify([result, records()])).not.toContain("correct horse");
  });

  test("an agent's text stays text, with invisible characters escaped", async () => {
    const { page, agent } = await openConsole();
    const markup = "<img src=x onerror=alert(1)><b>bold</b>";
    await agent.run(`echo '${markup}'`);
    const held = await agent.run(`rm -rf src # \u202e${markup}`);
    await agent.confirm(held, { justification: markup, wait_ms: 0 });
    await sees(page.getByRole("region", { name: "The agent's words" }), markup);
    expect(await page.locator(".command").innerText()).toBe(`rm -rf src # <U+202E>${markup}`);
    expect(await page.locator("img, b").count()).toBe(0);
    await goTo(page, "History");
    await sees(page.locator("summary"), `<U+202E>${markup}`);
    expect(await page.locator("img, b").count()).toBe(0);
  });

  test("nothing that arrives, grows or goes moves a button under the pointer", async () => {
    const files = { ...SOURCES, "one/a": "", "one/b": "", "two/a": "", "two/b": "" };
    const { page, agent, operate } = await openConsole({ files, browser: { viewport: { width: 1280, height: 1400 } } });
    await page.clock.install();
    await page.reload();
    const first = await agent.run("rm -rf one");
    await cardOf(page, first).waitFor();
    const second = await agent.run("rm -rf two");
    const approve = button(cardOf(page, second), "Approve");
    await approve.hover();
    const position = await approve.boundingBox();

    await agent.confirm(first, { justification: "Many words. ".repeat(100), wait_ms: 0 });
    await sees(page, "Many words.");
    await cardOf(page, await agent.run("rm -rf src")).waitFor();
    await operate("answer", { id: first.approval_id, decision: "deny" });
    await sees(page, "No longer waiting");
    await page.clock.runFor(10_000);
    expect(await approve.boundingBox()).toEqual(position);

    // Once the pointer has left, the gap closes, and for a moment no click counts.
    await approve.evaluate((element) => {
      const onMove = () => {
        if (!document.querySelector(".closed")) window.wasOff ??= element.disabled;
      };
      new MutationObserver(onMove).observe(document.querySelector("main"), { childList: true });
    });
    await page.mouse.move(5, 5);
    await expect.poll(() => page.evaluate(() => window.wasOff), PATIENCE).toBe(true);
    await approve.click();
    expect((await agent.confirm(second)).status).toBe("done");
  });

  test("a request that appears under the pointer takes no click for a moment", async () => {
    const { page, agent } = await openConsole();
    await page.evaluate(() => {
      const onChange = () => {
        window.wasOff ??= document.querySelector(".buttons .primary")?.disabled;
      };
      new MutationObserver(onChange).observe(document.querySelector("main"), { childList: true });
    });
    const held = await agent.run("rm -rf src");
    await button(page, "Approve").click();
    expect(await page.evaluate(() => window.wasOff)).toBe(true);
    expect((await agent.confirm(held)).status).toBe("done");
  });

  test("a request's link shows it alone, and later says that it is gone", async () => {
    const { context, origin, agent, operate } = await openConsole();
    const held = await agent.run("rm -rf src");
    await agent.run("git push --force");
    const tab = await context.newPage();
    await tab.goto(`${origin}/requests/${held.approval_id}`);
    await cardOf(tab, held).waitFor();
    expect(await tab.getByRole("article").count()).toBe(1);
    await operate("answer", { id: held.approval_id, decision: "deny" });
    await tab.reload();
    await sees(tab, "This request no longer waits");
  });

  test("a page in the background gives a notification that names no command", async () => {
    const { context, page, agent } = await openConsole();
    await context.addInitScript(() => {
      document.hasFocus = () => false;
      window.Notification = class {
        static permission = "granted";
        close() {}
        constructor(title, { body }) {
          window.notice = `${title} ${body}`;
        }
      };
    });
    await page.reload();
    await agent.run("rm -rf src");
    await expect.poll(() => page.evaluate(() => window.notice), PATIENCE).toMatch(/^A request waits for you From \S+$/);
  });
});
