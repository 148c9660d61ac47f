import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { text } from "node:stream/consumers";
import { describe } from "vitest";
import { onCleanup, shared } from "../cleanup.js";
import { humanSocketIn } from "./operator.js";
import { canMakeHost, privateHost } from "./private-host.js";
import { lacksSandbox } from "./setups.js";
import { agentOf } from "./site.js";

export const describeOnService = describe.skipIf(lacksSandbox() || !canMakeHost());

/** alice and bob run agents, carol and dave approve, erin audits, and olga administers. */
export const ROLES = '[service]\napprovers = ["@reviewers"]\nauditors = ["erin"]\nadmins = ["olga"]\n';

/** A rule that holds something harmless. */
export const holdRule = (more = "") =>
  `[[rule]]\nid = "site.marker"\ndecision = "ask"\nprogram = "touch"\nargs = "held*"\nreason = "For the test."\n${more}\n`;

const USERS = ["alice", "bob", "carol", "dave", "erin", "olga"];

export async function serviceHost(policy = ROLES + holdRule(), options = {}) {
  const host = await privateHost({
    users: USERS,
    groups: { reviewers: ["carol", "dave"], builders: ["alice"] },
    ...options,
  });
  const running = { service: undefined };
  onCleanup(async () => {
    await running.service?.stop();
    const runtimes = host.path("/run/ptygate/users");
    for (const uid of existsSync(runtimes) ? readdirSync(runtimes) : []) {
      spawnSync("tmux", ["-S", "tmux.sock", "kill-server"], { cwd: `${runtimes}/${uid}` });
    }
    await host.close();
  });
  host.writePolicy(policy);

  function start({ command, args, env }) {
    const child = spawn(command, args, { env });
    onCleanup(() => child.kill());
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
      onCleanup(() => agent.client.close());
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
    ...Object.fromEntries([...USERS, "root"].map((user) => [user, as(user)])),
    running,
    startService,
    /** Sends a command to the human socket as root. */
    operate: humanSocketIn(host.path("/run/ptygate")),
    has: (path) => existsSync(host.path(path)),
    records: () =>
      readdirSync(audit)
        .sort()
        .flatMap((name) => readFileSync(`${audit}/${name}`, "utf8").trim().split("\n"))
        .map((line) => JSON.parse(line)),
  };
}

async function reset({ operate, path }) {
  for (const { name } of await operate("token-list")) await operate("token-revoke", { name });
  for (const { id } of await operate("grants")) await operate("revoke", { id });
  // A terminal whose client has just left may be closing already.
  const kill = ({ terminal }) => operate("kill", { id: terminal }).catch(() => {});
  await Promise.all((await operate("ls")).map(kill));
  for (const directory of USERS.flatMap((user) => [path(`/home/${user}`), path(`/home/${user}/project`)])) {
    for (const name of readdirSync(directory)) {
      if (name !== "project") rmSync(`${directory}/${name}`, { recursive: true, maxRetries: 5 });
    }
  }
}

/**
 * Like `serviceHost`, but a file's tests take turns on one service, which they must leave running. Each test gets its own
 * policy, empty homes, no terminal, grant or token, and only its own `records`.
 */
export function sharedServiceHost() {
  const sharedHost = shared(serviceHost);
  return async (policy = ROLES + holdRule()) => {
    const host = await sharedHost();
    const earlier = host.records().length;
    host.writePolicy(policy);
    onCleanup(() => reset(host));
    return { ...host, records: () => host.records().slice(earlier) };
  };
}
