import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { onCleanup } from "../support/cleanup.js";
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

describeInLab("names still go to the stub", () => {
  /** As NetworkManager does. The rename also takes away a sandbox's mount there. */
  function replaceResolvConf({ path }, text) {
    const [file, next] = [path("/etc/resolv.conf"), path("/etc/resolv.conf.new")];
    const before = readFileSync(file, "utf8");
    onCleanup(() => writeFileSync(file, before));
    writeFileSync(next, text ?? before, { mode: 0o644 });
    renameSync(next, file);
  }

  test("after the machine has replaced resolv.conf under an open terminal", async () => {
    const { host, machine, user } = await lab();
    await host("site.test").http((_, response) => response.end("hello"));
    const agent = await user({ policy: 'network.allow = ["site.test"]' }).connect();
    const inside = await agent.run("cat /etc/resolv.conf");
    replaceResolvConf(machine);
    expect((await agent.run("cat /etc/resolv.conf")).output).not.toBe(inside.output);
    expect(await agent.run("curl -sS site.test")).toMatchObject({ output: "hello" });
  });

  test("under Landlock, from c-ares, which takes an answer only from the address that it asked", async () => {
    const { machine, user } = await lab();
    replaceResolvConf(machine, "# systemd-resolved\nnameserver 127.0.0.53\n");
    const files = { "ask.cjs": 'require("dns").resolve4("site.test", (error, all) => console.log(error ?? all[0]))' };
    const agent = await user({ sandbox: "landlock", files }).connect();
    expect((await agent.run("node ask.cjs", { wait_ms: 60_000 })).output).toMatch(/^198\.1[89]\./);
  });
});
