import { execFileSync } from "node:child_process";
import { appendFileSync, chmodSync, mkdirSync, mkdtempSync, readFileSync } from "node:fs";
import { basename } from "node:path";

/**
 * A real sshd on `host`, where `git` can log in. `homeFiles` are a user's `~/.ssh` with a key that it accepts and its
 * host key. `authorize` takes another public key. `settings` are sshd's, such as `AllowAgentForwarding=yes`.
 */
export async function sshServer({ machine }, host, { port = 22, hostKeyType = "ed25519", settings = [] } = {}) {
  const folder = `/var/lib/${basename(mkdtempSync(machine.path("/var/lib/sshd-")))}`;
  const path = (name) => machine.path(`${folder}/${name}`);
  const read = (name) => readFileSync(path(name), "utf8");
  chmodSync(path(""), 0o755);
  mkdirSync(machine.path("/run/sshd"), { recursive: true });
  for (const [name, type] of Object.entries({ host: hostKeyType, user: "ed25519" })) {
    execFileSync("ssh-keygen", ["-q", "-t", type, "-N", "", "-C", name, "-f", path(name)]);
  }
  const authorize = (publicKey) => appendFileSync(path("authorized_keys"), `${publicKey.trim()}\n`);
  authorize(read("user.pub"));
  const options = [
    ...settings,
    `HostKey=${folder}/host`,
    `AuthorizedKeysFile=${folder}/authorized_keys`,
    ...["StrictModes=no", "PasswordAuthentication=no", "KbdInteractiveAuthentication=no", "PermitRootLogin=no"],
    ...["PrintMotd=no", "PrintLastLog=no", "KexAlgorithms=curve25519-sha256"],
  ].flatMap((setting) => ["-o", setting]);
  const argv = ["/usr/sbin/sshd", "-i", "-f", "/dev/null", ...options];
  const serve = (socket) =>
    host.start("root", argv, { stdio: [socket, socket, "ignore"] }).once("close", () => socket.destroy());
  await host.tcp(port, serve, { pauseOnConnect: true });
  const knownHosts = `${port === 22 ? host.name : `[${host.name}]:${port}`} ${read("host.pub")}`;
  return {
    authorize,
    knownHosts,
    homeFiles: {
      ".ssh/id_ed25519": read("user"),
      ".ssh/id_ed25519.pub": read("user.pub"),
      ".ssh/known_hosts": knownHosts,
    },
  };
}
