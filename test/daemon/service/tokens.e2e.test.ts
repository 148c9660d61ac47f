import { expect, test } from "vitest";
import { connectTo, httpRequest, initialize, LISTEN, SOON } from "../../support/http-gate.js";
import { identityProvider } from "../../support/identity-provider.js";
import { lacks } from "../../support/programs.js";
import { redisServer } from "../../support/redis.js";
import { describeOnService, ROLES, serviceHost } from "../../support/service-host.js";

describeOnService("on a service", () => {
  test("a token's workspace is looked for with the rights of its user, and not the admin's", async () => {
    const host = await serviceHost(ROLES + LISTEN);
    const create = (...flags) =>
      host.olga.cli("token", "create", "--name", "ci", "--role", "agent", "--run-as", ...flags);
    const hers = ["--workspace", "/home/alice/project"];
    expect((await create("bob", ...hers)).stderr).toMatch(/no folder that bob can reach/);
    expect((await create("alice")).stderr).toMatch(/needs a workspace/);
    const { stdout } = await create("alice", ...hers);
    const agent = await connectTo((await host.olga.json("status")).http.url, stdout.trim());
    expect((await agent.run("pwd")).output).toBe("/home/alice/project");
    expect((await agent.run("cat /var/lib/ptygate/tokens.json")).status).toBe("denied");
  });

  test("a JWT's subject that comes as another user keeps nothing", async () => {
    const { settings, sign } = await identityProvider();
    const host = await serviceHost(`${ROLES}${LISTEN}${settings}jwt_user_claim = "user"\nworkspace = "~/project"\n`);
    const { url } = (await host.olga.json("status")).http;
    const alice = await connectTo(url, await sign({ user: "alice" }));
    expect((await alice.run("echo $(id -un) $PWD")).output).toBe("alice /home/alice/project");
    await alice.call("terminal_control", { action: "detach" });
    for (const user of ["root", "0", "nobody-here", "--help"]) {
      expect((await httpRequest(url, { token: await sign({ sub: "u2", user }), body: initialize })).status, user).toBe(
        403,
      );
    }
    const bob = await connectTo(url, await sign({ user: "bob" }));
    expect((await bob.call("terminal_list")).terminals).toEqual([]);
    expect((await bob.run("id -un")).output).toBe("bob");
  });

  test.skipIf(lacks("redis-server"))("a user's calls are counted in Redis, and its loss is recorded", async () => {
    const redis = await redisServer("sesame");
    const host = await serviceHost(`${ROLES}[limits]\nredis = "${redis.url}"\n`);
    const state = () => host.records().findLast(({ state }) => state?.startsWith("limits_"))?.state;
    const agent = await host.alice.agent();
    await expect.poll(state, SOON).toBe("limits_shared");
    await agent.call("terminal_list");
    expect(redis.keys()).toContain("ptygate:limits.calls_per_minute alice");
    redis.hang();
    expect((await agent.call("terminal_list")).status).toBe("done");
    expect(state()).toBe("limits_local");
    redis.goOn();
    await expect.poll(state, SOON).toBe("limits_shared");
  });
});
