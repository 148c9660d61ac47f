// What write-fixture.js has a release do, and the host on which both it and the test run.
import { execFile, spawn } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { privateHost } from "../support/daemon/private-host.js";

export const FIXTURE = join(import.meta.dirname, "fixture");
export const HOME = "/home/dev";
export const STATE = `${HOME}/.local/state/ptygate`;
export const NODE = "/home/.installed/node/bin/node";
const INSTALLED = "/home/.installed/ptygate";
/** A grant at the exec gate names the program's file, which must not depend on where Node is installed. */
const ENV = { PATH: "/usr/bin:/bin" };
export const TMUX = `tmux -S ${STATE}/run/tmux.sock`;

/** Each is approved for `always`: as typed, at the exec gate, outside the sandbox, and as an upstream server's tool. */
export const GRANTED = [
  ["terminal_run", { command: "git reset --hard" }],
  ["terminal_run", { command: "git push --force origin main" }],
  ["terminal_run", { command: "rm -rf src" }],
  ["terminal_run", { command: "./clean.sh" }],
  ["terminal_run", { command: "touch released" }],
  ["terminal_run", { command: "mkdir ../outside", unconfined: true }],
  ["notes__add", { text: "one" }],
];

/** What those calls act on. */
const WORK = `
  cp ${INSTALLED}/test/upstream/mock-server.js mock-server.mjs
  mkdir src docs ../shared
  for file in notes.txt src/a.txt src/b.txt docs/a.md docs/b.md; do echo first > "$file"; done
  printf '#!/bin/sh\\nrm -rf docs\\n' > clean.sh
  chmod +x clean.sh
  git init -q -b main
  git init -q --bare .git/origin.git
  git remote add origin .git/origin.git
  git add notes.txt
  git -c user.name=Dev -c user.email=dev@example.invalid commit -qm first
  echo second > notes.txt`;

export async function devHost(build) {
  const host = await privateHost({ users: ["dev"], hostname: "devbox", build });
  const run = async ({ command, args, env }) => (await promisify(execFile)(command, args, { env })).stdout;
  await run(host.program("root", ["sh", "-ec", "mount -t tmpfs tmp /tmp; mount -t tmpfs tmp /var/tmp"]));
  const ptygate = (...args) => host.program("dev", [NODE, `${INSTALLED}/dist/cli/main.js`, ...args], ENV);
  const peer = (...args) => ({
    command: "nsenter",
    args: ["--net", `--target=${host.pid}`, process.execPath, join(import.meta.dirname, "peer.js"), ...args],
  });
  const collector = spawn("nsenter", peer("collect").args, { stdio: ["ignore", "pipe", "inherit"] });
  let collected = "";
  collector.stdout.on("data", (chunk) => {
    collected += chunk;
  });
  const cli = (...args) => run(ptygate(...args));
  const sh = (script) => run(host.program("dev", ["sh", "-ec", script], ENV));
  return {
    path: host.path,
    server: ptygate(),
    cli,
    sh,
    prepareWork: () => sh(WORK),
    json: async (...args) => JSON.parse(await cli(...args, "--json")),
    peer: async (...args) => JSON.parse(await run(peer(...args))),
    /** The audit log's lines that were forwarded. */
    collected: () => collected.split("\n").slice(0, -1).map(JSON.parse),
    async close() {
      await Promise.allSettled([cli("stop")]);
      await Promise.allSettled([sh(`${TMUX} kill-server`)]);
      collector.kill();
      await host.close();
    },
  };
}
