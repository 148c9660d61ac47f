import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { onCleanup } from "../../support/cleanup.js";
import { askedAt, eventually, filesContaining, SECRET } from "../../support/daemon/human.js";
import { describeOnService, ROLES, serviceHost } from "../../support/daemon/service-host.js";
import { lacks } from "../../support/programs.js";

describeOnService("on a service", () => {
  test.skipIf(lacks("ssh"))(
    "an approver types a secret, the webhook announces it, and no dialog is started",
    async () => {
      const posted = [];
      const hook = createServer(async (request, response) => {
        posted.push(await text(request));
        response.end();
      });
      onCleanup(() => void hook.close());
      await once(hook.listen(0, "127.0.0.1"), "listening");
      const host = await serviceHost(`${ROLES}[approval]\nwebhook = "http://127.0.0.1:${hook.address().port}/"\n`);
      await host.alice.sh(
        "mkdir ~/bin; printf '#!/bin/sh\\n: > /home/alice/ran\\n' > ~/bin/zenity; chmod +x ~/bin/zenity",
      );
      const PATH = `/home/alice/bin:${host.program("alice", []).env.PATH}`;
      const agent = await host.alice.agent({ env: { DISPLAY: ":99", PATH } });
      const asked = await askedAt(agent, "ssh-keygen -q -t ed25519 -f made");
      await eventually(() => posted.join()).toContain("waits for a secret");
      const [{ secret }] = await host.carol.json("approvals");
      expect(secret).toMatchObject({ programs: [{ file: expect.stringMatching(/bin\/ssh-keygen$/) }], warnings: [] });

      const supplying = host.carol.start("secret", asked.approval_id);
      supplying.stdin.end(`${SECRET}\n`);
      expect(await once(supplying, "exit")).toEqual([0, null]);
      expect(await agent.confirm(asked)).toMatchObject({ secret_typed: true });
      expect(host.records().filter(({ type }) => type === "secret")).toMatchObject([{ by: "carol", verified: true }]);
      expect(filesContaining(SECRET, host.path("/var/lib/ptygate"))).toEqual([]);
      expect(host.has("/home/alice/ran")).toBe(false);
      expect(host.running.service.log()).not.toContain("dialog");
    },
  );
});
