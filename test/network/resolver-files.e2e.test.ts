import { expect, test } from "vitest";
import { describeInLab, sharedLab } from "../support/network/lab.js";

const lab = sharedLab();

describeInLab("under Landlock, where programs read the machine's hosts file,", () => {
  test("an allowed name there opens no other site and no local address", async () => {
    const { host, machine, user, log } = await lab();
    const web = host("listed.test", { aliases: ["unlisted.test"], addresses: ["10.0.0.1"] });
    await web.https((_, response) => response.end("hello"));
    machine.addToHostsFile(web.address, "unlisted.test", "Listed.test", "# comment.test\r");
    machine.addToHostsFile("10.0.0.2", "other.test", "# listed.test");
    machine.addToHostsFile("169.254.7.7", "link-local.test");
    await host("link-local.test", { addresses: ["169.254.7.7"] }).http((_, response) => response.end("secret"));
    const { connect, deny } = user({
      sandbox: "landlock",
      policy: 'network.allow = ["listed.test", "link-local.test"]',
    });
    const agent = await connect();

    expect(await agent.run("curl -sS https://listed.test")).toMatchObject({ output: "hello" });
    expect(JSON.stringify(await agent.run("curl -sS https://unlisted.test"))).toContain("another site");
    for (const name of ["other.test", "link-local.test"]) {
      const result = await agent.run(`curl -sS http://${name}`);
      expect(result.status).toMatch(/denied|needs_approval/);
      if (result.approval_id) await deny(result);
      await agent.call("terminal_read", { wait_ms: 30_000 });
    }
    expect(log.filter(({ kind }) => kind === "http")).toMatchObject([{ servername: "listed.test" }]);
  });
});
