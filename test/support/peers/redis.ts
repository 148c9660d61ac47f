import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { onCleanup } from "../cleanup.js";
import { transcript } from "../daemon/site.js";
import { scratchFolder } from "../scratch.js";

/** All that docs/http.md says the gate's Redis user needs. */
const GRANTS = "~ptygate:* +eval +evalsha +set +incrby +pttl +expire".split(" ");

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** A Redis of the test's own on loopback, which keeps nothing on disk. */
export async function redisServer(password) {
  const [port, folder] = [await freePort(), scratchFolder()];
  let child = null;

  async function start() {
    const args = ["--bind", "127.0.0.1", "--port", `${port}`, "--save", "", "--dir", folder, "--requirepass", password];
    args.push("--user", "ptygate", "on", `>${password}`, ...GRANTS);
    child = spawn("redis-server", args, { stdio: ["ignore", "pipe", "inherit"] });
    const log = transcript();
    child.stdout.on("data", log.add);
    await log.next(/Ready to accept connections/);
  }

  async function stop() {
    if (child.kill("SIGKILL")) await once(child, "exit");
  }

  onCleanup(stop);
  await start();
  return {
    url: `redis://ptygate:${password}@127.0.0.1:${port}`,
    start,
    stop,
    keys: () =>
      execFileSync("redis-cli", ["-h", "127.0.0.1", "-p", `${port}`, "keys", "*"], {
        env: { ...process.env, REDISCLI_AUTH: password },
        encoding: "utf8",
      }).split("\n"),
    hang: () => child.kill("SIGSTOP"),
    goOn: () => child.kill("SIGCONT"),
  };
}
