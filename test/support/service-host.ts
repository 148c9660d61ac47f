import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import { describe } from "vitest";
import { onCleanup } from "./cleanup.js";
import { canMakeHost, privateHost } from "./private-host.js";
import { lacksSandbox } from "./setups.js";
import { agentOf } from "./site.js";

export const describeOnService = describe.skipIf(lacksSandbox() || !canMakeHost());

/** alice and bob run agents, carol and dave approve, erin audits, and olga administers. */
export const ROLES = '[service]\napprovers = ["@reviewers"]\nauditors = ["erin"]\nadmins = ["olga"]\n';

/** A rule that holds something harmless. */
export const holdRule = (more = "") =>
  `[[rule]]\nid = "site.marker"\ndecision = "ask"\nprogram = "touch"\nargs = "held*"\nreason = "For the test."\n${more}\n`;

export async function serviceHost(policy = ROLES + holdRule(), options = {}) {
  const users = ["alice", "bob", "carol", "dave", "erin", "olga"];
  const host = await privateHost({ users, groups: { reviewers: ["carol", "dave"], builders: ["alice"] }, ...options });
  const endings = [];
  const running = { service: undefined };
  onCleanup(async () => {
    await Promise.all(endings.map((end) => end()));
    await running.service?.stop();
    const seats = host.path("/run/ptygate/users");
    for (const uid of existsSync(seats) ? readdirSync(seats) : []) {
      spawnSync("tmux", ["-S", "tmux.sock", "kill-server"], { cwd: `${seats}/${uid}` });
    }
    await host.close();
  });
  host.writePolicy(policy);

  function start({ command, args, env }) {
    const child = spawn(command, args, { env });
    endings.push(() => child.kill());
    return child;
  }

  async function finish(program, input = "") {
    const child = start(program);
    child.stdin.on("error", () => {}).end(input);
    const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
    return { code, stdout, stderr };
  }

  const as = (user) => ({
    start: (...args) => start(host.ptygate(user, args)),
    spawn: (...argv) => start(host.program(user, argv)),
    cli: (...args) => finish(host.ptygate(user, args)),
    json: async (...args) => JSON.parse((await finish(host.ptygate(user, [...args, "--json"]))).stdout),
    sh: (script) => finish(host.program(user, ["sh", "-ec", script])),
    async agent({ args = [], env, ...options } = {}) {
      const agent = await agentOf(host.ptygate(user, args, env), options);
      endings.push(() => agent.client.close());
      return agent;
    },
  });

  async function startService() {
    running.service = await host.startService();
  }
  await startService();

  const audit = host.path("/var/lib/ptygate/audit");
  return {
    ...host,
    ...Object.fromEntries([...users, "root"].map((user) => [user, as(user)])),
    running,
    startService,
    has: (path) => existsSync(host.path(path)),
    records: () =>
      readdirSync(audit)
        .sort()
        .flatMap((name) => readFileSync(`${audit}/${name}`, "utf8").trim().split("\n"))
        .map((line) => JSON.parse(line)),
  };
}
