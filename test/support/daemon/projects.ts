// Starting a daemon costs more than most cases do. A home, a workspace and a policy belong to the client, so cases can share one.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync } from "node:fs";
import { basename, join } from "node:path";
import { expect } from "vitest";
import { onCleanup, shared } from "../cleanup.js";
import { writeFiles } from "../scratch.js";
import { operatorOf } from "./operator.js";
import { site } from "./site.js";

const GIT_CONFIG = "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n";

/**
 * Makes a function like `site`, whose results each have their own home, workspace, policy and principal, on one daemon
 * for the test file. It is not for a case that stops, freezes or configures the daemon.
 */
export function projectsOn(openSite) {
  const daemon = shared(openSite);
  const started = shared(() => daemon().cli(["grants"]));

  return ({ files = {}, homeFiles = {}, policy, env: extraEnv } = {}) => {
    const where = daemon();
    const root = mkdtempSync(join(where.root, "case-"));
    const [home, workspace, policyFile] = ["home", "home/project", "policy.toml"].map((name) => join(root, name));
    mkdirSync(workspace, { recursive: true });
    writeFiles(home, { ".gitconfig": GIT_CONFIG, ...homeFiles });
    writeFiles(workspace, files);
    if (policy) writeFiles(root, { "policy.toml": policy });
    const handOver = () => where.uid && execFileSync("chown", ["-R", `${where.uid}:${where.uid}`, root]);
    handOver();

    const env = { ...where.env, HOME: home, ...extraEnv };
    const name = basename(root);
    const isOwn = ({ principal }) => principal.endsWith(name);
    const operator = operatorOf(where);
    const approvals = async () => (await operator.approvals()).filter(isOwn);
    const git = (...args) =>
      execFileSync("git", args, { cwd: workspace, env, encoding: "utf8", uid: where.uid, gid: where.uid });

    // What a case leaves open would count against the limits of the next.
    onCleanup(async () => {
      await started();
      for (const request of await approvals()) await operator.deny(request).catch(() => {});
      const terminals = (await operator.call({ op: "ls" })).filter(isOwn);
      await Promise.allSettled(terminals.map(({ terminal: id }) => operator.call({ op: "kill", id })));
    });

    return {
      ...where,
      ...operator,
      root,
      home,
      workspace,
      env,
      handOver,
      git,
      approvals,
      has: (path) => existsSync(join(workspace, path)),
      grants: async () => (await operator.call({ op: "grants" })).filter(isOwn),
      records: () => where.records().filter((record) => record.principal && isOwn(record)),
      async connect({ args = [], ...options } = {}) {
        await started();
        const own = ["--name", name, "--workspace", workspace, ...(policy ? ["--policy", policyFile] : [])];
        return where.connect({ ...options, args: [...own, ...args], env });
      },
      /** Makes the workspace a repository, with all its files committed. */
      commitAll() {
        git("init", "-q");
        git("add", "-A");
        git("commit", "-qm", "Start");
      },
      /** Resolves with this project's first request, once there is one. */
      async nextRequest() {
        await expect.poll(approvals, { timeout: 30_000, interval: 20 }).not.toEqual([]);
        return (await approvals())[0];
      },
    };
  };
}

/** As the user who runs the tests, with the default sandbox. */
export const project = projectsOn(site);
