import { once } from "node:events";
import { expect, test } from "vitest";
import {
  describeOnService,
  holdRule,
  ROLES,
  serviceHost,
  sharedServiceHost,
} from "../../support/daemon/service-host.js";
import { transcript } from "../../support/daemon/site.js";
import { localServer } from "../../support/network/local-server.js";

const sharedHost = sharedServiceHost();

const forbidden = { code: 1, stderr: expect.stringContaining("may not") };

describeOnService("on a service", () => {
  test("two users see nothing of each other, by any tool or command", async () => {
    const host = await sharedHost();
    const [hers, his] = [await host.alice.agent(), await host.bob.agent({ args: ["--name", "/home/alice/project"] })];
    const { terminal } = await hers.run("echo alices-words | tee notes /tmp/notes");
    const granted = await hers.run("touch held-1");
    await host.operate("answer", { id: granted.approval_id, decision: "approve", scope: "always" });
    const { approval_id } = await hers.run("touch held-2");
    const [grant] = await host.alice.json("grants");

    expect((await his.call("terminal_list")).terminals).toEqual([]);
    for (const [tool, args] of [
      ["terminal_read", {}],
      ["terminal_run", { command: "true" }],
      ["terminal_send", { keys: ["ctrl+c"] }],
      ["terminal_secret", {}],
      ["terminal_control", { action: "takeover" }],
      ["terminal_control", { action: "attach" }],
      ["terminal_close", {}],
      ["policy_check", { command: "true" }],
    ]) {
      expect(await his.call(tool, { terminal, ...args }), tool).toMatchObject({ code: "not_found" });
    }
    expect(await his.confirm({ approval_id })).toMatchObject({ code: "not_found" });
    const { output } = await his.run("cat /home/alice/project/notes /tmp/notes; ps ax -o user= | sort -u");
    expect(output).not.toMatch(/alices-words|^alice$/m);
    await hers.call("terminal_control", { terminal, action: "handoff", to: "bob:/home/alice/project" });
    expect(await his.call("terminal_control", { terminal, action: "takeover" })).toMatchObject({ code: "not_found" });

    const listings = [["ls"], ["approvals"], ["grants"], ["status"], ["audit", "log"], ["audit", "log", "-n", "50"]];
    for (const args of [...listings.flatMap((one) => [one, [...one, "--json"]]), ["audit", "export"]]) {
      const [seen, own] = await Promise.all([host.bob.cli(...args), host.alice.cli(...args)]);
      expect(seen.code, args.join(" ")).toBe(0);
      expect(seen.stdout).not.toMatch(/(?<!\/)alice:|held-/);
      expect(own.stdout).toContain("alice:");
    }
    const attempts = [
      ["approve", approval_id],
      ["deny", approval_id],
      ["secret", approval_id],
      ["revoke", grant.id],
      ["kill", terminal],
      ["attach", terminal, "--watch"],
      ["attach", terminal, "--give-back"],
      ["audit", "replay", terminal],
    ];
    for (const { code, stdout, stderr } of await Promise.all(attempts.map((args) => host.bob.cli(...args)))) {
      expect([code > 0, stdout, stderr]).toEqual([true, "", expect.stringMatching(/There is no|No request/)]);
    }
    expect(
      (await host.bob.sh("ls /var/lib/ptygate /run/ptygate/users/61000 2>&1")).stdout.match(/denied/g),
    ).toHaveLength(2);
    expect((await host.alice.json("approvals")).map(({ id }) => id)).toEqual([approval_id]);
  });

  test("each role can do its own part, and is refused the rest", async () => {
    const host = await serviceHost(`${ROLES}agents = ["alice"]\n${holdRule()}`);
    const agent = await host.alice.agent();
    const { terminal } = await agent.run("echo on-record");
    const { approval_id } = await agent.run("touch held");
    const refused = {
      bob: [["run", "--", "true"], ["stop"], ["freeze"], ["audit", "verify"]],
      alice: [
        ["approve", approval_id],
        ["audit", "rotate-key"],
        ["console", "--reset"],
        ["token", "list"],
      ],
      erin: [
        ["approve", approval_id],
        ["deny", approval_id],
        ["kill", terminal],
        ["attach", terminal, "--watch"],
      ],
      carol: [
        ["attach", terminal],
        ["audit", "verify"],
        ["thaw"],
        ["token", "create", "--name", "x", "--role", "admin"],
      ],
    };
    for (const [user, commands] of Object.entries(refused)) {
      const results = await Promise.all(commands.map((args) => host[user].cli(...args)));
      expect(results, user).toMatchObject(commands.map(() => forbidden));
    }
    expect(await host.carol.json("audit", "log")).toEqual([]);
    expect(await host.carol.cli("approve", approval_id)).toMatchObject({ code: 0 });
    expect((await agent.confirm({ approval_id })).status).toBe("done");
    await host.carol.cli("kill", terminal);

    expect(await host.erin.json("audit", "verify")).toMatchObject({ ok: true });
    expect(await host.root.json("audit", "verify")).toMatchObject({ ok: true });
    expect((await host.erin.cli("audit", "log")).stdout).toMatch(/approved .* by carol/);
    for (const user of ["erin", "alice"]) {
      expect((await host[user].cli("audit", "replay", terminal)).stdout).toContain("on-record");
    }
    expect((await host.erin.cli("audit", "verify", "--key", "/etc/shadow")).stderr).toContain("opens no file");
    const main = "node /home/.installed/ptygate/dist/cli/main.js";
    const offline = `${main} audit export > log.jsonl; ${main} audit key > key.pem; ${main} audit verify log.jsonl --key key.pem`;
    expect((await host.erin.sh(offline)).stdout).toContain("the chain is intact");
    expect(await host.olga.cli("stop")).toMatchObject({ code: 0 });
  });

  test("nobody approves their own agent's request, in the CLI or a dialog, unless the policy allows it", async () => {
    const host = await sharedHost();
    let dialogs = 0;
    const onDialog = () => ({ action: "accept", content: { decision: ++dialogs && "approve" } });
    for (const user of ["carol", "olga"]) {
      const agent = await host[user].agent({ onDialog });
      const request = await agent.run("touch held");
      expect((await host[user].cli("approve", request.approval_id)).stderr).toContain("their own agent");
      expect((await agent.confirm(request, { wait_ms: 200 })).status).toBe("needs_approval");
      expect(await host[user].cli("deny", request.approval_id)).toMatchObject({ code: 0 });
    }
    expect(dialogs).toBe(0);
    host.writePolicy(`${ROLES}self_approval = true\n${holdRule()}`);
    const agent = await host.alice.agent({ onDialog });
    expect((await agent.confirm(await agent.run("touch held"))).status).toBe("done");
    expect(host.records().findLast(({ type }) => type === "approval")).toMatchObject({ by: "alice", via: "client" });
  });

  test("a quorum of two takes two people, also for a program in a script and for a grant", async () => {
    const host = await sharedHost(ROLES + holdRule("quorum = 2"));
    const agent = await host.alice.agent();
    await host.alice.sh("echo 'touch held-inside' > script.sh");
    for (const [command, file] of [
      ["touch held", "held"],
      ["sh script.sh", "held-inside"],
    ]) {
      const request = await agent.run(command);
      expect((await host.carol.cli("approve", request.approval_id, "--for", "always")).stdout).toContain(
        "1 more approver",
      );
      expect((await host.carol.cli("approve", request.approval_id)).stderr).toContain("already approved");
      expect((await agent.confirm(request, { wait_ms: 100 })).status).toBe("needs_approval");
      expect(host.has(`/home/alice/project/${file}`)).toBe(false);
      expect((await host.dave.cli("approvals")).stdout).toContain("so far: carol");
      await host.dave.cli("approve", request.approval_id);
      expect((await agent.confirm(request)).status).toBe("done");
      expect(host.has(`/home/alice/project/${file}`)).toBe(true);
    }
    expect(await host.alice.json("grants")).toEqual([]);
    const answers = host.records().filter(({ type }) => type === "approval");
    expect(answers.slice(0, 2)).toMatchObject([
      { state: "endorsed", by: "carol" },
      { state: "approved", by: "dave", scope: "once" },
    ]);
    expect(host.records().find(({ approved_by }) => approved_by).approved_by).toBe("carol, dave");
  });

  test("a host's grant has the narrowest scope of its quorum, and is no other user's", async () => {
    const [host, server] = [await sharedHost(`approval.quorum = 2\n${ROLES}`), await localServer()];
    const [hers, his] = [await host.alice.agent(), await host.bob.agent()];
    const [request, other] = [await hers.run(server.curl), await his.run(server.curl)];
    await host.carol.cli("approve", request.approval_id, "--for", "project");
    expect(server.requests).toBe(0);
    const { stdout } = await host.dave.cli("approve", request.approval_id, "--for", "always");
    expect(stdout).toContain("Approved in the workspace /home/alice/project");
    expect(await hers.confirm(request)).toMatchObject({ output: "reply-1" });
    expect(await hers.run(server.curl)).toMatchObject({ output: "reply-2" });
    expect(await host.alice.json("grants")).toMatchObject([{ scope: "project", quorum: 2 }]);
    expect((await his.confirm(other, { wait_ms: 0 })).status).toBe("needs_approval");
    await host.bob.cli("deny", other.approval_id);
  });

  test("one person's grant does not meet a quorum that is asked for later, and one denial ends a request", async () => {
    const host = await sharedHost();
    const agent = await host.alice.agent();
    const first = await agent.run("touch held");
    await host.carol.cli("approve", first.approval_id, "--for", "always");
    await agent.confirm(first);
    expect((await agent.run("touch held")).status).toBe("done");
    host.writePolicy(`approval.quorum = 2\n${ROLES}${holdRule()}`);
    const second = await agent.run("touch held");
    await host.carol.cli("approve", second.approval_id);
    await host.dave.cli("deny", second.approval_id);
    expect((await agent.confirm(second)).status).toBe("denied");
  });

  test("removing a role closes the connections that had it", async () => {
    const host = await sharedHost();
    await (await host.alice.agent()).run("touch held");
    const watcher = host.carol.start("approvals", "--watch");
    const seen = transcript();
    watcher.stdout.on("data", seen.add);
    await seen.next(/req-/);
    host.writePolicy(holdRule());
    await once(watcher, "close");
    expect(await host.carol.json("approvals")).toEqual([]);
  });

  test("an agent's shell cannot be a human or a client, also with no sandbox", async () => {
    const host = await sharedHost(`level = "off"\n${ROLES}`);
    const agent = await host.olga.agent();
    for (const backend of ["pty", "tmux"]) {
      const { terminal } = await agent.call("terminal_open", { backend });
      const command = "env -u PTYGATE_TERMINAL node /home/.installed/ptygate/dist/cli/main.js freeze";
      expect((await agent.run(command, { terminal })).output).toContain("inside an agent's terminal");
    }
  });
});
