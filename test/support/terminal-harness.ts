import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "vitest";
import { createRedactor } from "../../src/redact/create-redactor.js";
import { TmuxServer } from "../../src/terminal/backends/tmux/tmux-server.js";
import { encodeKeys } from "../../src/terminal/input/key-encoding.js";
import { openTerminal } from "../../src/terminal/open/open-terminal.js";
import { compilePatterns } from "../../src/terminal/wait/patterns.js";
import { onCleanup } from "./cleanup.js";
import { lacks } from "./programs.js";
import { scratchFolder, writeFiles } from "./scratch.js";
import { sshHost } from "./sshd.js";

const FOLDERS = ["/usr/bin", "/usr/local/bin", "/opt/homebrew/bin"];

/** Every behaviour test runs against each of these. A new backend is a new row. */
export const BACKENDS = [
  { backend: "pty", isLocal: true, prepare: () => ({}) },
  { backend: "tmux", isLocal: true, needs: ["tmux"], prepare: inTmux },
  { backend: "ssh", isLocal: false, needs: ["ssh", "sshd"], prepare: overSsh },
  { backend: "persistent ssh", isLocal: false, needs: ["ssh", "sshd", "tmux"], prepare: (at) => overSsh(at, true) },
].filter(({ needs = [] }) => !needs.some(lacks));

function inTmux() {
  const server = new TmuxServer(scratchFolder());
  server.locate(FOLDERS);
  return { options: { tmux: { server, session: "test" } } };
}

async function overSsh({ home, env }, isPersistent = false) {
  const { config } = await sshHost({ home, env });
  const persistent = isPersistent ? { session: "test", name: "test", sshWords: [] } : undefined;
  const user = { env: {}, home, folders: FOLDERS, config };
  return { request: { remote: { kind: "ssh", host: "box" } }, options: { ssh: { user, persistent } } };
}

const shells = ["bash", "zsh", "sh"].filter((shell) => shell !== "zsh" || !lacks("zsh"));
export const SHELL_NAMES = shells;

/** tmux changes little in the hooks, so it is tried with every shell only where it does: see tmux.test.ts. */
export const SHELLS = BACKENDS.flatMap((backend) =>
  shells
    .filter((shell) => shell === "bash" || !backend.needs?.includes("tmux"))
    .map((shell) => ({ ...backend, shell })),
);

/** For what takes this machine's view of a terminal's processes, modes or files. docs/backends.md lists those limits. */
export const localTest = ({ isLocal }) => test.runIf(isLocal);

export const allowed = (request) => ({ decision: "allow", request: { tool: "test", ...request }, rules: [] });

/** Long enough that only a hang reaches it. */
const PATIENCE_MS = Number(process.env.PTYGATE_TEST_PATIENCE_MS ?? 60_000);

export const waiting = ({ waitFor, ...rest } = {}) => ({
  waitMs: PATIENCE_MS,
  signal: new AbortController().signal,
  waitFor: waitFor && compilePatterns(waitFor),
  ...rest,
});

/** Opens a terminal in a throwaway home, and drives it as the gateway does. */
export async function start(target, { files = {}, secrets = [], request, clientEnv, ...options } = {}) {
  const home = scratchFolder();
  const folder = scratchFolder();
  // sshd has bash read this file for every command, so on a server it starts with such a line.
  const guard = !target.isLocal && files[".bashrc"] ? "[[ $- == *i* ]] || return\n" : undefined;
  writeFiles(home, guard ? { ...files, ".bashrc": guard + files[".bashrc"] } : files);
  const env = { PATH: `/usr/bin:/bin:${process.env.PATH}`, HOME: home, ENV: join(home, ".shrc"), ...clientEnv };
  const way = await target.prepare({ home, env });
  const terminal = await openTerminal(
    allowed({ kind: "open", shell: target.shell ?? "bash", cwd: home, env: {}, ...way.request, ...request }),
    {
      id: "t1",
      name: "test",
      env,
      cols: 80,
      rows: 24,
      separateStreams: false,
      folder,
      redactor: createRedactor(secrets),
      ...way.options,
      ...options,
    },
  );
  onCleanup(() => terminal.close());
  const type = (typed, wait, reader = terminal.reader()) =>
    terminal.type(allowed({ kind: "input", typed, submitted: "", edited: false, reader }), waiting(wait));
  return {
    terminal,
    home,
    folder,
    type,
    run: (command, wait, onEnd) => terminal.run(allowed({ kind: "run", command }), waiting(wait), onEnd),
    press: (keys, wait) => type(encodeKeys(keys, terminal.applicationCursor), wait),
    read: (query, wait) => terminal.read({ view: "new", ...query }, waiting(wait)),
    interrupt: (wait) => terminal.interrupt(waiting(wait)),
    touch: (name) => writeFiles(home, { [name]: "" }),
    has: (name) => existsSync(join(home, name)),
    file: (name) => readFileSync(join(home, name), "utf8"),
  };
}

export const done = (output, exit_code = 0) => ({ status: "done", exit_code, output });

/** The start-up file of each shell. */
export const RC = { bash: ".bashrc", zsh: ".zshrc", sh: ".shrc" };

export const numbers = (from, to) => Array.from({ length: to - from + 1 }, (_, index) => from + index).join("\n");
