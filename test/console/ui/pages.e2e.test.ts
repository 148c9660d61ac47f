import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "vitest";
import { lacks } from "../../support/programs.js";
import { button, goTo, openConsole, PATIENCE, sees } from "../browser.js";

const RULE = '[[rule]]\nid = "team.no-date"\ndecision = "deny"\nprogram = "date"\nreason = "Time is private."\n';

describe.skipIf(lacks("chromium")).concurrent("in the console", () => {
  test("the history is searched, filtered and paged, and an edited log does not verify", async ({ expect }) => {
    const { page, agent, gate } = await openConsole({ policy: RULE });
    await agent.run("echo needle");
    await agent.run("date");
    for (let count = 0; count < 55; count++) await agent.run(`: ${count}`);
    await goTo(page, "History");
    await sees(page, "The chain verifies.");
    const commands = () => page.locator("summary .code").allInnerTexts();
    await button(page, "Show older").waitFor();
    expect(await commands()).not.toContain("echo needle");
    await button(page, "Show older").click();
    await expect.poll(commands, PATIENCE).toContain("echo needle");
    await page.getByLabel("Search commands").fill("NEEDLE");
    await expect.poll(commands, PATIENCE).toEqual(["echo needle"]);
    await page.getByLabel("Decision").selectOption("deny");
    await sees(page, "No record matches");
    await page.getByLabel("Search commands").fill("");
    await expect.poll(commands, PATIENCE).toEqual(["date"]);

    const file = join(
      gate,
      "audit",
      readdirSync(join(gate, "audit")).find((name) => name.endsWith(".jsonl")),
    );
    const log = readFileSync(file, "utf8");
    writeFileSync(file, log.slice(0, log.indexOf("needle") + 6).replace("needle", "noodle"), { flag: "r+" });
    await button(page, "Verify again").click();
    await sees(page, "The log does not verify.");
  });

  test("the policy's rules have their sources, and a command is explained without running", async ({ expect }) => {
    const { page, gate, has, operate, agent } = await openConsole({ policy: RULE });
    await goTo(page, "Policy");
    expect(await page.locator(".rule summary").first().innerText()).toContain(`${gate}/policy.toml:1`);
    await page.getByLabel("Filter rules").fill("git.force-push");
    await sees(page.locator(".rule"), "policies/packs/git.toml");
    async function explain(command, verdict) {
      await page.getByLabel("Command", { exact: true }).fill(command);
      await page.keyboard.press("Enter");
      await sees(page, verdict);
    }
    await explain("touch made", "It would run.");
    await explain("ls && rm -rf src", "It would wait for a human.");
    expect(await page.locator("mark").innerText()).toBe("rm -rf src");
    expect([has("made"), has("src")]).toEqual([false, true]);

    await agent.client.close();
    await expect.poll(async () => (await operate("status")).clients, PATIENCE).toEqual([]);
    await page.reload();
    await sees(page, "no agent is connected");
    await explain("date", "Time is private.");
  });

  test.skipIf(process.platform !== "linux")("a banner names a runaway loop until it ends", async () => {
    const { page, agent } = await openConsole({ policy: "[limits]\nexecs_per_minute = 1\nexec_burst = 30" });
    const { terminal } = await agent.run("while :; do /bin/true; done", { wait_ms: 0 });
    await sees(page.getByRole("alert"), `ptygate kill ${terminal}`);
    await agent.call("terminal_close", { terminal });
    await page.getByText(`ptygate kill ${terminal}`).waitFor({ state: "detached" });
  });
});
