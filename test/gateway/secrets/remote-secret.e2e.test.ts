import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { filesContaining, SECRET, sshPolicy, stopDaemon } from "../../support/daemon/human.js";
import { project } from "../../support/daemon/projects.js";
import { site } from "../../support/daemon/site.js";
import { sshHost } from "../../support/peers/sshd.js";
import { lacks } from "../../support/programs.js";
import { scratchFolder, writeFiles } from "../../support/scratch.js";

const BOX = { kind: "ssh", host: "box" };
const canMount = process.getuid() === 0 && spawnSync("unshare", ["--mount", "true"]).status === 0;

/** A host whose only way in is a password, for an account that exists only in the server's own mount namespace. */
function hostWithPassword() {
  const folder = scratchFolder();
  const hash = spawnSync("perl", ["-e", "print crypt(<STDIN>, q($6$throwaway$))"], { input: SECRET }).stdout;
  writeFiles(folder, {
    passwd: `${readFileSync("/etc/passwd", "utf8")}guest:x:54321:65534::/tmp:/bin/bash\n`,
    shadow: `guest:${hash}:20000:0:99999:7:::\n`,
  });
  const mounts = ["passwd", "shadow"].map((name) => `mount --bind ${join(folder, name)} /etc/${name}`).join(" && ");
  return sshHost({
    launch: ["unshare", "--mount", "--propagation", "private", "sh", "-c", `${mounts} && exec "$@"`, "sh"],
    settings: ["PasswordAuthentication=yes", "PubkeyAuthentication=no", "UsePAM=no", "MaxAuthTries=2"],
  });
}

async function answer(place, agent, terminal, value) {
  const asked = await agent.call("terminal_secret", { terminal, wait_ms: 0 });
  expect(asked).toMatchObject({ status: "needs_approval" });
  const { code, stderr } = await place.cli(["secret", asked.approval_id], { input: `${value}\n` });
  expect(code).toBe(0);
  let result = await agent.confirm(asked);
  if (result.status === "running") result = await agent.call("terminal_read", { terminal, wait_ms: 30_000 });
  return { shown: stderr, result };
}

describe.concurrent.skipIf(lacks("sshd") || lacks("ssh"))("over SSH", () => {
  test("a human answers a remote prompt, marked as unverified, and the secret is nowhere", async () => {
    const host = await sshHost();
    const place = site({ policy: sshPolicy(host) });
    const agent = await place.connect();
    const { terminal } = await agent.call("terminal_open", BOX);
    expect(await agent.call("terminal_secret", { terminal, wait_ms: 0 })).toMatchObject({ code: "invalid" });

    await agent.send({ terminal, text: 'read -rs -p "Password: " pw', enter: true, wait_for: ["Password: "] });
    const { shown, result } = await answer(place, agent, terminal, SECRET);
    expect(shown).toMatch(/on box[\s\S]*Unverified[\s\S]*> Password:[\s\S]*Warning/);
    expect(result.status).toBe("done");
    expect((await agent.run('echo "${#pw} $pw"', { terminal })).output).toBe(`${SECRET.length} [REDACTED:secret]`);
    await stopDaemon(place);
    expect(filesContaining(SECRET, place.root, host.home, host.folder)).toEqual([]);
  });

  test.for(["python3 -q", "vim -u NONE -n notes"])("terminal_secret is refused in %s", async (command, { skip }) => {
    skip(lacks("python3") || lacks("vim"));
    const agent = await project({ policy: sshPolicy(await sshHost()) }).connect();
    const { terminal } = await agent.call("terminal_open", BOX);
    await agent.send({ terminal, text: command, enter: true, wait_for: [">>>", "New"], wait_ms: 20_000 });
    expect(await agent.call("terminal_secret", { terminal, wait_ms: 0 })).toMatchObject({ code: "invalid" });
  });

  test("approving a host key says that the login continues, and it does", async () => {
    const place = project({ policy: sshPolicy(await sshHost({ isKnown: false })) });
    const agent = await place.connect();
    const asked = await agent.call("terminal_open", BOX);
    const { stdout } = await place.cli(["approve", asked.approval_id]);
    expect(stdout).toMatch(/SHA256:[\s\S]*Approved. The login goes on now./);
    const { terminal } = await agent.confirm(asked);
    expect((await agent.run("echo in", { terminal })).output).toBe("in");
  });

  test.skipIf(!canMount)("a password login works after a typing mistake", async () => {
    const host = await hostWithPassword();
    const place = site({ policy: sshPolicy(host) });
    const agent = await place.connect();
    const { terminal, status, hint } = await agent.call("terminal_open", { ...BOX, user: "guest" });
    expect([status, hint]).toEqual(["waiting_input", expect.stringContaining("terminal_secret")]);
    expect((await answer(place, agent, terminal, "mistyped")).result.status).toBe("waiting_input");
    expect((await answer(place, agent, terminal, SECRET)).shown).toContain("ssh itself");
    expect((await agent.run("id -u", { terminal })).output).toBe("54321");
    await stopDaemon(place);
    expect(filesContaining(SECRET, place.root, host.home, host.folder)).toEqual([]);
  });

  test.skipIf(!canMount)("a wrong password ends in an error that says so", async () => {
    const place = project({ policy: sshPolicy(await hostWithPassword()) });
    const agent = await place.connect();
    const { terminal } = await agent.call("terminal_open", { ...BOX, user: "guest" });
    await answer(place, agent, terminal, "mistyped");
    expect((await answer(place, agent, terminal, "mistyped")).result).toMatchObject({
      status: "error",
      fault: "ssh_auth",
      message: expect.stringContaining("refused the password"),
    });
  });
});
