import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { describeInLab, LAB_SETUPS, sharedLab } from "../../support/network/lab.js";
import { npmRegistry } from "../../support/network/npm-registry.js";

const lab = sharedLab();
const hello = (_, response) => response.end("hello");
const WAIT = { wait_ms: 60_000 };

describeInLab.each(LAB_SETUPS.filter(({ isRoot }) => !isRoot))("package sources under $sandbox", (setup) => {
  test("with nothing configured, npm reaches its own default unasked", async () => {
    const { host, user } = await lab();
    const { connect, sh, records } = user(setup);
    const { hostname } = new URL((await sh("npm config get registry")).stdout);
    await npmRegistry(host(hostname));
    const result = await (await connect()).run("npm view greeting version --no-update-notifier", WAIT);
    expect(result).toMatchObject({ exit_code: 0, output: expect.stringContaining("1.0.0") });
    expect(JSON.stringify(records())).toContain("judge.package-source");
  });

  test("the user's mirrors are allowed, and those in files that the agent can write ask", async () => {
    const { host, user, machine, log } = await lab();
    for (const name of ["mirror.test", "project.test", "linked.test"]) await host(name).https(hello);
    const port = await machine.http(hello, 0);
    const { connect, deny, home } = user({
      ...setup,
      homeFiles: { ".npmrc": "registry=https://mirror.test/" },
      files: { ".npmrc": "registry=https://project.test/", yarnrc: 'registry "https://linked.test"' },
      env: { PIP_INDEX_URL: `http://127.0.0.1:${port}/simple` },
    });
    symlinkSync("project/yarnrc", join(home, ".yarnrc"));
    const agent = await connect();
    const allowed = await agent.run(`curl -sS https://mirror.test localhost:${port}`, WAIT);
    expect(allowed).toMatchObject({ exit_code: 0, output: "hellohello" });
    log.length = 0;
    for (const name of ["project.test", "linked.test"]) {
      const held = await agent.run(`curl -sS https://${name}`, WAIT);
      expect(held.status).toBe("needs_approval");
      await deny(held);
      await agent.confirm(held);
    }
    expect(log).toEqual([]);
  });
});

describeInLab("package sources", () => {
  test("doctor lists them, and level high has none", async () => {
    const { host, user } = await lab();
    await host("mirror.test").https(hello);
    const { json, home, cli } = user({
      homeFiles: { ".npmrc": "registry=https://me:secret@mirror.test/" },
      files: { "pip.conf": "[global]\nindex-url=https://project.test" },
    });
    const env = { PIP_CONFIG_FILE: join(home, "project/pip.conf") };
    const { checks } = JSON.parse((await cli(["doctor", "--json"], { env })).stdout);
    const { detail } = checks.find(({ name }) => name === "sources");
    expect(detail).toContain(`mirror.test:443 (${home}/.npmrc)`);
    expect(detail).not.toMatch(/secret|project\.test/);
    expect(JSON.stringify(await json("doctor", "--level", "high"))).not.toContain("mirror.test");
  });
});
