import assert from "node:assert";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { interleaved, median, ms, percentile, row } from "./figures.js";
import { inThrowawayHome } from "./servers.js";

const GOAL_MS = 5;

/** An sshd on loopback, as `box`, with throwaway keys. Its sessions get the throwaway home. */
async function loopbackHost(home) {
  const [key, hostKey, knownHosts, config] = ["key", "host", "known_hosts", "ssh_config"].map((name) =>
    join(home, name),
  );
  for (const file of [key, hostKey]) execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", file]);
  if (process.getuid() === 0) mkdirSync("/run/sshd", { recursive: true });
  const settings = [`HostKey=${hostKey}`, `AuthorizedKeysFile=${key}.pub`, `SetEnv=HOME=${home} TMUX_TMPDIR=${home}`];
  const options = [...settings, "StrictModes=no", "UsePAM=yes", "PermitUserRC=no"].flatMap((setting) => [
    "-o",
    setting,
  ]);
  const server = createServer({ pauseOnConnect: true, noDelay: true }, (socket) => {
    const sshd = spawn("/usr/sbin/sshd", ["-i", "-f", "/dev/null", ...options], { stdio: [socket, socket, "ignore"] });
    sshd.once("close", () => socket.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  writeFileSync(knownHosts, `[127.0.0.1]:${port} ${readFileSync(`${hostKey}.pub`)}`);
  const lines = ["Host box", "HostName 127.0.0.1", `Port ${port}`, `IdentityFile ${key}`, "IdentitiesOnly yes"];
  writeFileSync(config, [...lines, `UserKnownHostsFile ${knownHosts}`].join("\n"));
  writeFileSync(join(home, "ssh.toml"), `[ssh]\nhosts = ["box"]\nconfig = "${config}"\n`);
  return { policy: join(home, "ssh.toml"), close: () => server.close() };
}

const WAYS = {
  pty: {},
  tmux: { backend: "tmux" },
  "loopback SSH": { kind: "ssh", host: "box" },
  "persistent loopback SSH": { kind: "ssh", host: "box", persistent: true },
};

export const backends = () =>
  inThrowawayHome(async ({ home, gate }) => {
    const host = await loopbackHost(home);
    const call = await gate("--policy", host.policy);
    const contenders = [];
    for (const way of Object.values(WAYS)) {
      const { terminal } = await call("terminal_open", { ...way, project: "bench" });
      contenders.push(async () =>
        assert.equal((await call("terminal_run", { terminal, command: "echo $((40 + 2))" })).output, "42"),
      );
    }
    // Not interleaved, since a pause would let a shell draw its prompt before the next command.
    const blocks = contenders.map(() => []);
    for (let block = 0; block < 10; block++) {
      for (const [index, contender] of contenders.entries()) {
        blocks[index].push(...(await interleaved([contender], { rounds: 100, warmUp: 10 }))[0]);
      }
    }
    const [local, ...others] = blocks;
    for (const [index, samples] of others.entries()) {
      const detail = `${ms(median(samples))} (p99 ${ms(percentile(samples, 0.99))}), local ${ms(median(local))}`;
      row(
        `echo through ${Object.keys(WAYS)[index + 1]}, added`,
        median(samples) - median(local),
        GOAL_MS,
        " ms",
        detail,
      );
    }
    await call("terminal_close", { project: "bench" });
    host.close();
  });
