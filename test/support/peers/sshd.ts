import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { onCleanup } from "../cleanup.js";
import { cachedFolder, scratchFolder } from "../scratch.js";

export const newKey = (file) => execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", file]);

const keyFolder = cachedFolder((folder) => {
  for (const name of ["key", "host"]) newKey(join(folder, name));
});

async function listening(serve, options = {}) {
  const server = createServer({ noDelay: true, ...options }, serve);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onCleanup(() => server.close());
  return server.address().port;
}

/**
 * A real sshd on loopback, with throwaway keys, whose sessions get a throwaway `home` and tmux server. `config` is an
 * ssh_config that calls it `box`. `cut` drops every connection, as a failing network does, and `lagMs`
 * delays each way.
 */
export async function sshHost({
  home = scratchFolder(),
  env = {},
  isKnown = true,
  settings = [],
  launch = [],
  lagMs = 0,
} = {}) {
  const folder = scratchFolder();
  const [key, hostKey, knownHosts, config] = ["key", "host", "known_hosts", "config"].map((name) => join(folder, name));
  for (const name of readdirSync(keyFolder())) copyFileSync(join(keyFolder(), name), join(folder, name));
  if (process.getuid() === 0) mkdirSync("/run/sshd", { recursive: true });
  const variables = Object.entries({ LANG: "C.UTF-8", ...env, HOME: home, TMUX_TMPDIR: folder });
  const options = [
    ...settings,
    `HostKey=${hostKey}`,
    `AuthorizedKeysFile=${key}.pub`,
    `SetEnv=${variables.map(([name, value]) => JSON.stringify(`${name}=${value}`)).join(" ")}`,
    ...["StrictModes=no", "PasswordAuthentication=no", "KbdInteractiveAuthentication=no", "PermitUserRC=no"],
    ...["UsePAM=yes", "PrintMotd=no", "PrintLastLog=no", "KexAlgorithms=curve25519-sha256"],
  ].flatMap((setting) => ["-o", setting]);
  const [file, ...args] = [...launch, "/usr/sbin/sshd", "-i", "-f", "/dev/null", ...options];
  const serve = (socket) =>
    spawn(file, args, { stdio: [socket, socket, "ignore"] }).once("close", () => socket.destroy());
  const directPort = await listening(serve, { pauseOnConnect: true });

  const links = new Set();
  const port = await listening((local) => {
    const remote = connect({ port: directPort, host: "127.0.0.1", noDelay: true });
    for (const [from, to] of [
      [local, remote],
      [remote, local],
    ]) {
      links.add(from.on("error", () => {}).on("close", () => to.destroy()));
      if (lagMs === 0) from.pipe(to);
      else from.on("data", (bytes) => setTimeout(() => to.write(bytes), lagMs));
    }
  });
  const cut = () => {
    for (const socket of links) socket.destroy();
  };
  const tmuxSocket = join(folder, `tmux-${process.getuid()}/ptygate`);
  const tmux = (...words) => spawnSync("tmux", ["-S", tmuxSocket, ...words], { encoding: "utf8" }).stdout;
  onCleanup(() => {
    cut();
    if (existsSync(tmuxSocket)) tmux("kill-server");
  });

  writeFileSync(knownHosts, isKnown ? `[127.0.0.1]:${port} ${readFileSync(`${hostKey}.pub`)}` : "");
  const lines = [
    "Host box",
    "HostName 127.0.0.1",
    `Port ${port}`,
    "Host *",
    `IdentityFile ${key}`,
    "IdentitiesOnly yes",
  ];
  writeFileSync(
    config,
    [...lines, `UserKnownHostsFile ${knownHosts}`, "GlobalKnownHostsFile /dev/null", ""].join("\n"),
  );
  return { home, folder, port, key, hostKey, knownHosts, config, cut, tmux };
}
