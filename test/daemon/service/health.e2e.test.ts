import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { packageCopy } from "../../support/package-copy.js";
import { whilePaused } from "../../support/processes.js";
import { describeOnService, ROLES, serviceHost } from "../../support/service-host.js";

describeOnService("a service that is hung or outdated", () => {
  test("is named, and is never ended by a client or a signal of stop's", async () => {
    const build = packageCopy();
    const { alice, root, running } = await serviceHost(ROLES, { build });
    const { pid } = running.service;
    const named = (what) => expect.stringMatching(new RegExp(`process ${pid}\\b.*${what}.*systemctl restart ptygate`));
    await whilePaused(pid, async () => {
      const [status, stop] = await Promise.all([alice.cli("status"), root.cli("stop")]);
      expect(status).toMatchObject({ code: 1, stdout: named("not responding") });
      expect(stop).toMatchObject({ code: 1, stderr: named("not responding") });
    });

    rmSync(join(build, "dist/sandbox"), { recursive: true });
    const { run } = await alice.agent();
    expect(await run("true")).toMatchObject({ code: "unavailable", message: named("is outdated") });
    expect(await alice.json("status")).toMatchObject({ pid, problems: [{ detail: named("is outdated") }] });
  });
});
