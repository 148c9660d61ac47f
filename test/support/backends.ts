import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { lacks } from "./programs.js";
import { SOURCES, site } from "./site.js";
import { sshHost } from "./sshd.js";

export const lacksSsh = () => lacks("ssh") || lacks("sshd");

/** A site whose policy lists the test's own sshd as `box`. */
export async function siteWithHost({ host: options, policy = "", hosts = '["box"]', ...rest } = {}) {
  const host = await sshHost(options);
  const where = site({ ...rest, policy: `${policy}\n[ssh]\nhosts = ${hosts}\nconfig = "${host.config}"\n` });
  return { ...where, host };
}

export const BACKEND_ARGS = [
  { place: "pty", args: {} },
  { place: "tmux", args: { backend: "tmux" }, isAbsent: lacks("tmux") },
  { place: "ssh", args: { kind: "ssh", host: "box" }, isAbsent: lacksSsh() },
  {
    place: "persistent ssh",
    args: { kind: "ssh", host: "box", persistent: true },
    isAbsent: lacksSsh() || lacks("tmux"),
  },
].filter(({ isAbsent }) => !isAbsent);

/** An agent, through a real client, with a shell named `t` in the site's workspace, reached in the way that `args` say. */
export async function agentWithShell({ args }, more = {}) {
  const env = { GIT_AUTHOR_NAME: "Test", GIT_COMMITTER_NAME: "Test", EMAIL: "test@example.invalid" };
  const where = args.kind ? await siteWithHost({ files: SOURCES, host: { env } }) : site({ files: SOURCES });
  const agent = await where.connect();
  const open = (wish) => agent.call("terminal_open", { ...args, cwd: where.workspace, ...wish });
  expect(await open({ name: "t", ...more })).toMatchObject({ status: "done", cwd: where.workspace });
  const on = (tool) => (given) => agent.call(tool, { terminal: "t", ...given });
  return {
    ...where,
    ...agent,
    open,
    run: (command, given) => on("terminal_run")({ command, ...given }),
    send: on("terminal_send"),
    read: on("terminal_read"),
    close: on("terminal_close"),
    file: (name) => (existsSync(join(where.workspace, name)) ? readFileSync(join(where.workspace, name), "utf8") : ""),
  };
}

export const done = (output, exit_code = 0) => ({ status: "done", exit_code, output });

export const PATIENT = { timeout: 60_000, interval: 50 };
