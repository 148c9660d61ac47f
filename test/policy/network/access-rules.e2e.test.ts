import { expect, test } from "vitest";
import { describeInLab, sharedLab } from "../../support/network/lab.js";
import { rules } from "./access-fixture.js";

const lab = sharedLab();

describeInLab("a rule on the program that connects", () => {
  test("knows npm by how it was started, though npm overwrites its arguments", async () => {
    const { host, user } = await lab();
    await host("registry.test").https((_, response) => response.end("{}"));
    const policy = rules(
      ["allow", 'host = "registry.test", program = "npm"'],
      ["deny", 'port = 443, program = "npm", subcommand = "view"'],
    );
    const files = { "bin/npm": 'process.title = "npm ping"; fetch("https://registry.test");' };
    const agent = await user({ policy, files }).connect();
    const npm = (words) =>
      agent.run(`npm ${words} --registry https://registry.test --fetch-retries 0 --no-update-notifier`, {
        wait_ms: 60_000,
      });
    expect(await npm("ping")).toMatchObject({ status: "done", exit_code: 0 });
    expect(await npm("view left-pad")).toMatchObject({ rule: "my.deny" });
    const lookalike = await agent.run("node bin/npm ping", { wait_ms: 60_000 });
    expect(lookalike).toMatchObject({ status: "needs_approval", rule: "judge.unlisted-name" });
  });
});
