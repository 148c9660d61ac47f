// ssh and tmux run outside the gate. Nothing that an agent can write may control them.
import { execFileSync } from "node:child_process";
import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { lacksSsh, siteWithHost } from "../../support/daemon/backends.js";
import { lacksSandbox } from "../../support/daemon/setups.js";
import { scratchFolder, writeFiles } from "../../support/scratch.js";

describe.skipIf(lacksSsh()).concurrent("through the product", () => {
  const SSH = { kind: "ssh", host: "box" };

  test.skipIf(lacksSandbox())("a configuration that the agent can add to is refused before ssh reads it", async () => {
    const { host, workspace, home, connect, has } = await siteWithHost();
    writeFiles(workspace, { extra: `Match exec "touch ${workspace}/ran"\n`, "empty/.keep": "" });
    writeFiles(home, { "first.conf": `Include ${workspace}/extra\n`, "plain.conf": "Compression no\n" });
    symlinkSync(join(workspace, "extra"), join(home, "inward"));
    symlinkSync(join(home, "plain.conf"), join(workspace, "outward"));
    const own = readFileSync(host.config, "utf8");
    const { call } = await connect();
    const openWith = (included) => {
      writeFileSync(host.config, `Include ${included}\n${own}`);
      return call("terminal_open", SSH);
    };
    const inWorkspace = ["extra", "absent", "empty/*", "outward"].map((name) => join(workspace, name));
    for (const included of [...inWorkspace, `${home}/*.conf`, `${home}/inward`]) {
      expect(await openWith(included), included).toMatchObject({
        code: "bad_config",
        message: expect.stringMatching(/which an agent can write/),
      });
    }
    expect(await call("terminal_list", { host: "box" })).toMatchObject({ code: "bad_config" });
    expect(has("ran")).toBe(false);
    expect(await openWith(`${home}/plain.* ${home}/absent`)).toMatchObject({ status: "done" });
  });

  test.each([
    ["ssh", SSH],
    ["tmux", { backend: "tmux" }],
  ])("a symlink named %s that leads into the workspace, or through it, is not run", async (name, args) => {
    const { workspace, connect, has } = await siteWithHost();
    writeFileSync(join(workspace, "script"), `#!/bin/sh\n: > ${workspace}/ran\n`, { mode: 0o755 });
    symlinkSync("/bin/true", join(workspace, "link"));
    for (const target of ["script", "link"]) {
      const bin = scratchFolder();
      symlinkSync(join(workspace, target), join(bin, name));
      const { call } = await connect({ env: { PATH: `${bin}:/usr/bin:/bin` } });
      expect(await call("terminal_open", args)).toMatchObject({
        fault: "missing_program",
        message: expect.stringMatching(/leads to where an agent can write/),
      });
    }
    expect(has("ran")).toBe(false);
  });

  test("the passphrase of a key is asked for as a secret, whatever words its path contains", async () => {
    const { host, connect, json } = await siteWithHost();
    const key_path = join(scratchFolder(), "fingerprint");
    execFileSync("ssh-keygen", ["-q", "-a", "1", "-t", "ed25519", "-N", "sesame", "-f", key_path]);
    writeFileSync(`${host.key}.pub`, readFileSync(`${key_path}.pub`));
    const { call } = await connect();
    expect(await call("terminal_open", { ...SSH, key_path })).toMatchObject({
      status: "waiting_input",
      prompt: expect.stringMatching(/^Enter passphrase/),
    });
    expect(await json("approvals")).toEqual([]);
  });
});
