// ssh and tmux run outside the gate. Nothing that an agent can write may steer them.
import { execFileSync } from "node:child_process";
import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { configSourcesOf } from "../../../../src/terminal/backends/ssh/ssh-config.js";
import { isForHuman } from "../../../../src/terminal/backends/ssh/ssh-connection.js";
import { lacksSsh, siteWithHost } from "../../../support/backends.js";
import { scratchFolder, writeFiles } from "../../../support/scratch.js";
import { lacksSandbox } from "../../../support/setups.js";

test.each([
  ["Include ~/a", "a"],
  ["\tinclude=a b", ".ssh/b"],
  ['Host x\r\n  INCLUDE = "~/a b" # c\r\n', "a b"],
  ["Include ~/a\\ b", "a b"],
  ["\"Include\" '~/a'", "a"],
  ["Include ${HOME}/a", "a"],
  ["Include %d/hosts/%h", "hosts/"],
  ["Include ~/empty/*", "empty/"],
  ["Include ~/*/[a-z]*.conf", "deep"],
  ["Include config ~/dir/next.conf", "deep"],
])("the configuration %j leads to %s", (text, path) => {
  const home = scratchFolder();
  writeFiles(home, { ".ssh/config": text, "dir/next.conf": "Include ~/deep" });
  const sources = [...configSourcesOf({ home, env: { HOME: home }, config: join(home, ".ssh/config") })];
  expect(sources).toContain(join(home, path));
  expect(sources).not.toContain(join(home, ".ssh/c"));
});

test.each([
  ["The authenticity of host 'a' can't be established.\nAre you sure you want to continue connecting (yes/no)? ", true],
  ["Warning: the host key for 'a' differs\nAre you sure you want to continue connecting (yes/no)? ", true],
  ["Please type 'yes', 'no' or the fingerprint: ", true],
  ["Accept updated hostkeys? (yes/no): ", true],
  ["A wording of a later release (yes/no): ", true],
  ["(ada@a) The authenticity of host 'a' can't be established. Are you sure (yes/no)? ", false],
  ["(ada@a) Place your finger on the fingerprint reader: ", false],
  ["Enter passphrase for key '/home/ada/yes/no/key fingerprint': ", false],
  ["fingerprint@a's password: ", false],
  ["Password: ", false],
])("ssh's prompt %j is a question for a human: %s", (prompt, isQuestion) => {
  expect(isForHuman(prompt)).toBe(isQuestion);
});

describe.skipIf(lacksSsh())("through the product", () => {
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
  ])("a link named %s that leads into the workspace, or through it, is not run", async (name, args) => {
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

  test("the passphrase of a key is asked for as a secret, whatever words its path holds", async () => {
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
