import { expect, test } from "vitest";
import { connectTo, LISTEN, MODERN } from "../../support/http-gate.js";
import { identityProvider } from "../../support/identity-provider.js";
import { describeOnService, holdRule, ROLES, serviceHost } from "../../support/service-host.js";

async function httpHost(settings = "") {
  const host = await serviceHost(`${LISTEN}workspace = "~/project"\n${settings}${ROLES}${holdRule()}`);
  const [url] = /http:[^"]+\/mcp/.exec(host.running.service.log());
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
    expect([output, enforcement]).toEqual(["alice\n/home/alice/project", ["text", "exec", "sandbox"]]);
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
    const host = await httpHost(`${provider.settings}jwt_user_claim = "login"\n`);
    const agent = await connectTo(host.url, await provider.sign({ login: "bob" }));
    expect((await agent.run("id -un")).output).toBe("bob");
    await expect(connectTo(host.url, await provider.sign({ sub: "u2", login: "root" }))).rejects.toThrow(/as root/);
  });
});
