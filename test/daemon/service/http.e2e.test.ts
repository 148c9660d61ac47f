import { expect, test } from "vitest";
import { connectTo, httpRequest, initialize, LISTEN, MODERN, SOON } from "../../support/daemon/http-gate.js";
import { describeOnService, holdRule, ROLES, sharedServiceHost } from "../../support/daemon/service-host.js";
import { identityProvider } from "../../support/peers/identity-provider.js";
import { redisServer } from "../../support/peers/redis.js";
import { lacks } from "../../support/programs.js";

const sharedHost = sharedServiceHost();

async function httpHost(settings = 'workspace = "~/project"\n') {
  const host = await sharedHost(`${LISTEN}${settings}${ROLES}${holdRule()}`);
  const { url } = (await host.operate("status")).http;
  const create = (name, ...flags) => host.olga.cli("token", "create", "--name", name, "--role", "agent", ...flags);
  const agent = async (sdk, ...args) => connectTo(url, (await create(...args)).stdout.trim(), { sdk });
  return { ...host, url, create, agent };
}

describeOnService("on a service, over HTTP,", () => {
  test("a token's shells run as its user, never as root, and apart from all others", async () => {
    const host = await httpHost();
    const hers = await host.agent("1.x", "hers", "--run-as", "alice");
    const his = await host.agent(MODERN, "his", "--run-as", "bob");
    const { terminal, output, enforcement } = await hers.run("id -un; pwd; echo words > notes");
    expect([output, enforcement]).toEqual(["alice\n/home/alice/project", ["text", "exec", "sandbox", "network"]]);
    expect((await his.run("cat /home/alice/project/notes")).output).toContain("Permission denied");
    for (const other of [his, await host.alice.agent()]) {
      expect(await other.call("terminal_read", { terminal })).toMatchObject({ code: "not_found" });
    }
    expect((await host.create("rooted", "--run-as", "root")).stderr).toContain("service.allow_root");
    expect((await host.create("nameless")).stderr).toContain("--run-as");
    expect((await host.create("absent", "--run-as", "zed")).stderr).toContain("no user");
    await host.olga.cli("token", "revoke", "hers");
    expect((await host.olga.json("ls")).map(({ principal }) => principal)).toEqual(["token/his"]);
  });

  test("a token's person cannot approve its request", async () => {
    const host = await httpHost();
    const agent = await host.agent("1.x", "carols", "--run-as", "bob", "--person", "carol");
    const request = await agent.run("touch held");
    expect((await host.carol.cli("approve", request.approval_id)).stderr).toContain("their own agent");
    await host.dave.cli("approve", request.approval_id);
    expect((await agent.confirm(request)).status).toBe("done");
    expect(host.has("/home/bob/project/held")).toBe(true);
  });

  test("a JWT's shells run as the user that it names, if that is not root", async () => {
    const provider = await identityProvider();
    const host = await httpHost(`${provider.settings}jwt_user_claim = "login"\nworkspace = "~/project"\n`);
    const agent = await connectTo(host.url, await provider.sign({ login: "bob" }));
    expect((await agent.run("id -un")).output).toBe("bob");
    await expect(connectTo(host.url, await provider.sign({ sub: "u2", login: "root" }))).rejects.toThrow(/as root/);
  });

  test("a token's workspace is looked for with the rights of its user, and not the admin's", async () => {
    const host = await httpHost("");
    const create = (...flags) =>
      host.olga.cli("token", "create", "--name", "ci", "--role", "agent", "--run-as", ...flags);
    const hers = ["--workspace", "/home/alice/project"];
    expect((await create("bob", ...hers)).stderr).toMatch(/no folder that bob can reach/);
    expect((await create("alice")).stderr).toMatch(/needs a workspace/);
    const { stdout } = await create("alice", ...hers);
    const agent = await connectTo(host.url, stdout.trim());
    expect((await agent.run("pwd")).output).toBe("/home/alice/project");
    expect((await agent.run("cat /var/lib/ptygate/tokens.json")).status).toBe("denied");
  });

  test("a JWT's subject that returns as another user inherits nothing", async () => {
    const { settings, sign } = await identityProvider();
    const { url } = await httpHost(`${settings}jwt_user_claim = "user"\nworkspace = "~/project"\n`);
    const alice = await connectTo(url, await sign({ sub: "moving", user: "alice" }));
    expect((await alice.run("echo $(id -un) $PWD")).output).toBe("alice /home/alice/project");
    await alice.call("terminal_control", { action: "detach" });
    for (const user of ["root", "0", "nobody-here", "--help"]) {
      expect((await httpRequest(url, { token: await sign({ sub: "u2", user }), body: initialize })).status, user).toBe(
        403,
      );
    }
    const bob = await connectTo(url, await sign({ sub: "moving", user: "bob" }));
    expect((await bob.call("terminal_list")).terminals).toEqual([]);
    expect((await bob.run("id -un")).output).toBe("bob");
  });

  test.skipIf(lacks("redis-server"))("a user's calls are counted in Redis, and its loss is recorded", async () => {
    const redis = await redisServer("sesame");
    const host = await sharedHost(`${ROLES}[limits]\nredis = "${redis.url}"\n`);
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
