import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { lacks } from "../../support/programs.js";
import { button, goTo, openConsole as openOwnConsole, PATIENCE, screenOf, sees, sharedConsole } from "../browser.js";

/** Every kind of query that xterm.js answers, then a title, a link and the clipboard. */
const QUERIES =
  "[c [>c [5n [6n [?6n [4$p [?25$p [18t [>q [?u [?1004h [?1003h [?1006h P$qm\x1b\\ ]4;1;?\x07 ]10;?\x07 ]11;?\x07 ]12;?\x07";
const TRICKS = "]0;forged\x07 ]52;c;Zm9yZ2Vk\x07 ]8;;http://example.invalid\x07click-me\x1b]8;;\x07";
const escaped = (list) => list.replace(/^| /g, "\x1b");

const openConsole = sharedConsole();

describe.skipIf(lacks("chromium"))("in the console", () => {
  test("a huge count in an escape sequence does not hang the page", async () => {
    const { context, agent } = await openConsole();
    const { terminal, url } = await agent.call("terminal_open", {});
    await agent.run("echo before-$((40 + 2))", { terminal });
    const tab = await context.newPage();
    await tab.goto(url);
    await sees(screenOf(tab), "before-42");
    await agent.run("printf '\\e[999999999S'; echo after-$((40 + 2))", { terminal });
    await sees(screenOf(tab), "after-42");
  });

  test("a terminal's URL shows its screen to a latecomer, who takes over, types, gives back and ends it", async () => {
    const { context, agent, origin, records } = await openConsole();
    const { terminal, url } = await agent.call("terminal_open", { name: "work" });
    const ownRecords = () => records().filter((record) => record.terminal === terminal);
    expect(url).toBe(`${origin}/terminals/${terminal}`);
    expect((await agent.call("terminal_list")).terminals).toMatchObject([{ url }]);
    await agent.run("printf '\\e[38;2;255;100;0m%s\\e[0m\\n' before-$((40 + 2))", { terminal });
    const tab = await context.newPage();
    await tab.goto(url);
    const colour = () =>
      screenOf(tab)
        .getByText("before-42")
        .evaluate((span) => getComputedStyle(span).color);
    await expect.poll(colour, PATIENCE).toBe("rgb(255, 100, 0)");

    await button(tab, "Take over").click();
    await sees(tab, "keyboard taken");
    expect(await agent.run("true", { terminal })).toMatchObject({ status: "error", code: "busy" });
    await tab.keyboard.type("echo human-$((6 * 7))\n");
    await sees(screenOf(tab), "human-42");
    expect(ownRecords().find(({ type }) => type === "input")).toMatchObject({
      via: "console",
      submitted: expect.stringContaining("echo human-$((6 * 7))"),
    });
    await tab.keyboard.press("Control+]");
    expect(await tab.evaluate(() => document.activeElement.tagName)).toBe("MAIN");

    await button(tab, "Give back").click();
    await sees(tab, "The agent has the keyboard");
    await expect
      .poll(async () => (await agent.run("echo agent-$((6 * 7))", { terminal })).status, PATIENCE)
      .toBe("done");
    await sees(screenOf(tab), "agent-42");
    await button(tab, "End terminal").click();
    await button(tab, "End it").click();
    await sees(tab, "It has ended.");
    const ending = () => ownRecords().find(({ type, state }) => type === "terminal" && state === "ended")?.cause;
    await expect.poll(ending, PATIENCE).toMatch(/killed by .* \(console\)/);
  });

  test("what a program prints is never answered, and sets no title or link", async () => {
    const { page, agent, workspace, records } = await openConsole();
    writeFileSync(join(workspace, "tricks"), `${escaped(QUERIES)}${escaped(TRICKS)}\nprinted-all\n`);
    const { terminal } = await agent.call("terminal_open", { name: "tricks" });
    await goTo(page, "Terminals");
    await page.getByRole("link", { name: "tricks" }).click();
    await screenOf(page).getByText(/\S/).first().waitFor();
    await page.locator(".xterm").click();
    await agent.run("cat tricks; cat > /dev/null", { terminal, wait_ms: 0 });
    await sees(screenOf(page), "printed-all");
    await page.locator(".xterm").hover({ position: { x: 30, y: 30 } });
    await page.keyboard.press("Control+]");
    await page.locator(".xterm").click();
    await page.keyboard.type("beside\n");
    const typed = () => records().flatMap(({ type, input }) => (type === "input" ? [input] : []));
    await expect.poll(typed, PATIENCE).toEqual(["beside\r"]);
    expect(await page.title()).toBe("ptygate");
    expect(await page.locator(".xterm [class*=underline]").count()).toBe(0);
  });

  test("a page that has stopped does not stall a terminal, and then skips to the current screen", async () => {
    const { page, context, agent } = await openConsole();
    const { terminal, url } = await agent.call("terminal_open", {});
    await page.goto(url);
    await screenOf(page).getByText(/\S/).first().waitFor();
    const tools = await context.newCDPSession(page);
    let received = 0;
    page.on("websocket", (socket) =>
      socket.on("framereceived", ({ payload }) => {
        received += payload.length;
      }),
    );
    await page.reload();
    await screenOf(page).getByText(/\S/).first().waitFor();
    await tools.send("Debugger.enable");
    await tools.send("Debugger.pause");
    const flood = await agent.run("seq 600000; echo last-$((6 * 7))", { terminal, wait_ms: 40_000 });
    expect(flood.status).toBe("done");
    await tools.send("Debugger.disable");
    await sees(screenOf(page), "last-42");
    expect(received).toBeGreaterThan(0);
    expect(received).toBeLessThan(2_000_000);
  });

  test("a terminal is replayed from the history, with its commands and approvals marked", async () => {
    const { page, agent } = await openConsole();
    const { terminal } = await agent.run("echo first-$((6 * 7))");
    const held = await agent.run("rm -rf src; echo second-$((6 * 7))");
    await button(page, "Approve").click();
    await agent.confirm(held);
    await agent.call("terminal_read", { terminal });
    await agent.call("terminal_close", { terminal });
    await goTo(page, "History");
    await page.locator("summary", { hasText: "rm -rf src" }).click();
    await page.getByRole("link", { name: "Replay from here" }).click();
    await sees(screenOf(page), "first-42");
    expect(await screenOf(page).innerText()).not.toContain("second-42");
    expect(await page.locator(".marks .tag").allInnerTexts()).toEqual(["allowed", "asked", "approved"]);
    expect(await page.locator(".ticks i").count()).toBe(3);
    await button(page, "Play").click();
    await sees(screenOf(page), "second-42");
    await button(page, "Play").waitFor();
    await page.locator(".marks button").first().click();
    await screenOf(page).getByText("second-42").waitFor({ state: "detached" });
  });

  test.skipIf(lacks("tmux"))(
    "a tmux terminal follows a resize, and is watched and replayed across a restart",
    async () => {
      const { page, agent, cli } = await openOwnConsole();
      const { terminal, url } = await agent.call("terminal_open", { backend: "tmux" });
      await page.goto(url);
      await agent.run("echo first-$((6 * 7))", { terminal });
      await sees(screenOf(page), "first-42");
      await agent.call("terminal_control", { terminal, action: "resize", cols: 60, rows: 10 });
      await expect.poll(() => screenOf(page).locator("> div").count(), PATIENCE).toBe(10);
      await cli(["stop"]);
      await agent.run("echo second-$((6 * 7))", { terminal });
      await sees(screenOf(page), "second-42");
      await agent.call("terminal_close", { terminal });
      await page.getByRole("link", { name: "Replay" }).click();
      await sees(page.locator(".marks"), "echo first");
      await sees(screenOf(page), "second-42");
      await page.locator(".marks button", { hasText: "echo first" }).click();
      await screenOf(page).getByText("second-42").waitFor({ state: "detached" });
    },
  );

  test("a link to a terminal that is not there says so", async () => {
    const { page, origin } = await openConsole();
    await page.goto(`${origin}/terminals/term-00000000`);
    await sees(page, "There is no terminal");
    await page.getByRole("link", { name: "Replay" }).click();
    await sees(page, "There is no recording of this terminal");
  });
});
