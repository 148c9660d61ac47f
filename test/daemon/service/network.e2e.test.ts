import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { allProcesses, processArgv } from "../../../src/common/process/procfs.js";
import { describeOnService, ROLES, serviceHost } from "../../support/daemon/service-host.js";
import { localServer } from "../../support/network/local-server.js";

describeOnService("on a service", () => {
  test("each user has a proxy with only their rights, and an approval of a connection is theirs alone", async () => {
    const [host, listed, unlisted] = [await serviceHost(), await localServer(), await localServer()];
    host.writePolicy(`network.allow = ["${listed.host}"]\n${ROLES}`);
    const [alice, bob] = [await host.alice.agent(), await host.bob.agent()];
    expect((await alice.run(listed.curl)).output).toBe("reply-1");
    expect((await bob.run(listed.curl)).output).toBe("reply-2");

    const proxies = allProcesses()
      .filter(({ pid, parent }) => parent === host.running.service.pid && processArgv(pid).at(-1)?.endsWith("proxy.js"))
      .map(({ pid }) => readFileSync(`/proc/${pid}/status`, "utf8"));
    const fieldOf = (name) => proxies.map((status) => new RegExp(`^${name}:\\s+(.*)`, "m").exec(status)[1]).sort();
    const ids = [61_000, 61_001].map((id) => Array(4).fill(id).join("\t"));
    expect([fieldOf("Uid"), fieldOf("Gid"), fieldOf("CapPrm").map(Number)]).toEqual([ids, ids, [0, 0]]);

    const held = await alice.run(unlisted.curl);
    expect([held.status, unlisted.requests]).toEqual(["needs_approval", 0]);
    expect(await host.carol.cli("approve", held.approval_id, "--for", "always")).toMatchObject({ code: 0 });
    expect(await alice.confirm(held)).toMatchObject({ output: "reply-1" });
    expect([(await bob.run(unlisted.curl)).status, unlisted.requests]).toEqual(["needs_approval", 1]);
    const allowed = host.records().filter(({ type, decision }) => type === "connection" && decision === "allow");
    expect(allowed.map(({ principal, port, argv }) => [principal.split(":")[0], port, argv[0]])).toEqual([
      ["alice", listed.port, "curl"],
      ["bob", listed.port, "curl"],
      ["alice", unlisted.port, "curl"],
    ]);
  });
});
