import { test } from "vitest";
import { lacks } from "../../support/programs.js";
import { openConsole, sees } from "../browser.js";

test.skipIf(lacks("chromium") || process.platform !== "linux")(
  "a banner names a runaway loop until it ends",
  async () => {
    const { page, agent } = await openConsole({ policy: "[limits]\nexecs_per_minute = 1\nexec_burst = 30" });
    const { terminal } = await agent.run("while :; do /bin/true; done", { wait_ms: 0 });
    await sees(page.getByRole("alert"), `ptygate kill ${terminal}`);
    await agent.call("terminal_close", { terminal });
    await page.getByText(`ptygate kill ${terminal}`).waitFor({ state: "detached" });
  },
);
