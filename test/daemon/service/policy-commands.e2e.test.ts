import { expect, test } from "vitest";
import { describeOnService, holdRule, ROLES, serviceHost } from "../../support/daemon/service-host.js";

describeOnService("on a service", () => {
  test("doctor and the policy commands report the policy that the user's agents get", async () => {
    const host = await serviceHost(`${ROLES}required = true\n${holdRule()}`);
    const { cli, json, sh } = host.alice;
    await host.root.sh("chmod 644 /etc/ptygate/policy.toml");
    await sh(`mkdir -p .ptygate ~/.config/ptygate; echo 'git push --force' > history
      echo 'level = "off"' > ~/.config/ptygate/policy.toml; echo 'overrides = ["git.force-push"]' > .ptygate/policy.toml`);
    const trusted = (await cli("policy", "trust", "--yes")).stdout;
    expect(trusted).toContain("only where they tighten");
    expect(trusted).not.toContain("Trust accepts");
    expect((await cli("policy", "explain", "git push --force")).stdout).toContain("Verdict at level medium: ask");
    expect((await cli("policy", "explain", "cat /var/lib/ptygate/tokens.json")).stdout).toContain("medium: deny");
    expect(await json("policy", "show")).toMatchObject({ level: "medium", overrides: [] });
    expect(await json("policy", "simulate", "history", "--level", "off")).toMatchObject({ total: 1, changed: 0 });
    expect((await cli("policy", "simulate")).stderr).toContain("audit export");

    const { enforcement, checks } = await json("doctor");
    expect(enforcement).toEqual(["text", "exec", "sandbox", "network"]);
    expect(checks).toContainEqual({ name: "daemon", status: "ok", detail: expect.stringContaining("service") });
    expect(host.has("/home/alice/.local/state/ptygate/audit")).toBe(false);
    await host.running.service.stop();
    expect(await cli("doctor")).toMatchObject({ code: 1, stdout: expect.stringContaining("only through the service") });
  });
});
