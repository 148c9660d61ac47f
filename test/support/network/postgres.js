import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { SERVER_USER } from "./mock-internet.js";

const VERSIONS = "/usr/lib/postgresql";

/**
 * Real PostgreSQL servers, on `host` with TLS and on the machine's loopback. Both trust the user `tester`, and their
 * `cluster_name` says which is which.
 */
export async function postgresServers({ machine, ca }, host) {
  const bin = `${VERSIONS}/${readdirSync(VERSIONS).sort((a, b) => b - a)[0]}/bin`;
  const { key, cert } = ca.issue(host.name);
  const create = `cd "$(mktemp -dp ~)"; pwd; umask 077
    ${bin}/initdb --no-sync --no-locale --auth=trust --username=tester local >/dev/null
    cp -a local remote; cd remote
    echo "$KEY" >server.key; echo "$CERT" >server.crt; echo "hostssl all all all trust" >pg_hba.conf`;
  const { command, args, env } = machine.program(SERVER_USER, ["sh", "-ec", create], { KEY: key, CERT: cert });
  const folder = execFileSync(command, args, { env, encoding: "utf8" }).trim();

  function start(side, name, ...settings) {
    const all = [...settings, `cluster_name=${name}`, "unix_socket_directories=", "fsync=off", "shared_buffers=1MB"];
    const argv = [`${bin}/postgres`, "-D", `${folder}/${name}`, ...all.map((setting) => `--${setting}`)];
    // With SIGTERM it would wait for its clients.
    const server = side.start(SERVER_USER, argv, { killSignal: "SIGINT" });
    let log = "";
    return new Promise((resolve, reject) => {
      server.stderr.on("data", (chunk) => {
        log += chunk;
        if (log.includes("ready to accept connections")) resolve();
      });
      void once(server, "close").then(() => reject(new Error(log)));
    });
  }
  await Promise.all([
    start(host, "remote", `listen_addresses=${host.address},${host.address6}`, "ssl=on"),
    start(machine, "local", "listen_addresses=127.0.0.1"),
  ]);
}
