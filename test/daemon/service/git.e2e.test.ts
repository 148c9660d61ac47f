import { expect, test } from "vitest";
import { describeOnService, serviceHost } from "../../support/service-host.js";

describeOnService("on a service", () => {
  test("an approved git changes a protected file as its user, and a hidden worktree survives", async () => {
    const host = await serviceHost();
    const setUp =
      await host.alice.sh(`cd ~/project; git init -qb main; git config user.name a; git config user.email a@a.invalid
      echo main > .mcp.json; git add -A; git commit -qm first; git switch -qc other; echo other > .mcp.json
      git commit -qam other; git switch -q main; git worktree add -q "$(mktemp -d)/kept"`);
    expect(setUp).toMatchObject({ code: 0 });
    const agent = await host.alice.agent();
    const held = await agent.run("git worktree prune; git switch -q other; test -w .mcp.json || stat -c %U .mcp.json");
    expect(held).toMatchObject({ status: "needs_approval", rule: "git.protected-files" });
    await host.root.cli("approve", held.approval_id);
    expect((await agent.confirm(held)).output.trim()).toBe("alice");
    const { output } = await agent.run("cat .mcp.json; git status --short; ls .git/worktrees; find .git -name locked");
    expect(output).toBe("other\nkept");
  });
});
