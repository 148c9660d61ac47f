import { existsSync, mkdtempSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect } from "vitest";
import { sshHost } from "../peers/sshd.js";
import { lacks } from "../programs.js";
import { writeFiles } from "../scratch.js";
import { SOURCES, site } from "./site.js";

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

const GIT_IDENTITY = { GIT_AUTHOR_NAME: "Test", GIT_COMMITTER_NAME: "Test", EMAIL: "test@example.invalid" };

/** A site on which a backend of `BACKEND_ARGS` can be opened. */
export const siteFor = ({ args }) =>
  args.kind ? siteWithHost({ files: SOURCES, host: { env: GIT_IDENTITY } }) : site({ files: SOURCES });

/** An agent, through a real client, with a shell named `t` on that backend in a new site's workspace. */
export const agentWithShell = async (backend, more) => openShell(await siteFor(backend), backend, more);

/** The same in a shared site. The agent has a name and a directory of its own, so tests do not affect each other. */
export function agentOnSharedSite(where, backend, more) {
  const workspace = mkdtempSync(join(where.workspace, "agent-"));
  writeFiles(workspace, SOURCES);
  const connect = () => where.connect({ args: ["--name", basename(workspace).toLowerCase()] });
  return openShell({ ...where, workspace, connect }, backend, more);
}

async function openShell(where, { args }, more) {
  const agent = await where.connect();
  const open = (given) => agent.call("terminal_open", { ...args, cwd: where.workspace, ...given });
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
