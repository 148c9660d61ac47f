import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe } from "vitest";
import { createRedactor } from "../../src/redact/redactor.js";
import { TmuxServer } from "../../src/terminal/backends/tmux/tmux-server.js";
import { encodeKeys } from "../../src/terminal/input/key-encoding.js";
import { openTerminal } from "../../src/terminal/open/open-terminal.js";
import { compilePatterns } from "../../src/terminal/wait/patterns.js";
import { onCleanup, shared } from "./cleanup.js";
import { sshHost } from "./peers/sshd.js";
import { lacks } from "./programs.js";
import { scratchFolder, writeFiles } from "./scratch.js";

const FOLDERS = ["/usr/bin", "/usr/local/bin", "/opt/homebrew/bin"];

/** A new backend is a new row. */
export const BACKENDS = [
  { backend: "pty", isLocal: true, prepare: () => ({}) },
  { backend: "tmux", isLocal: true, needs: ["tmux"], prepare: inTmux },
  { backend: "ssh", isLocal: false, needs: ["ssh", "sshd"], prepare: overSsh },
  { backend: "persistent ssh", isLocal: false, needs: ["ssh", "sshd", "tmux"], prepare: (at) => overSsh(at, true) },
]
  .filter(({ needs = [] }) => !needs.some(lacks))
  .map((backend) => ({ ...backend, shell: "bash" }));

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

export const SHELL_NAMES = ["bash", "zsh", "sh"].filter((shell) => shell !== "zsh" || !lacks("zsh"));

const usesTmux = ({ needs }) => needs?.includes("tmux");
const isLocal = (target) => target.isLocal;

// A login costs ten times as much as a local shell, so a case runs on the smallest set that its outcome depends on.
export const LOCAL_BACKENDS = BACKENDS.filter(isLocal);
export const REMOTE_BACKENDS = BACKENDS.filter((target) => !isLocal(target));
/** One local and one remote backend, for cases in which tmux plays no part. */
export const PLAIN_BACKENDS = BACKENDS.filter((target) => !usesTmux(target));
/** For cases that depend on shell and backend together. tmux changes little in the hooks: see tmux.e2e.test.ts. */
export const SHELLS = BACKENDS.flatMap((target) =>
  usesTmux(target) ? target : SHELL_NAMES.map((shell) => ({ ...target, shell })),
);
export const LOCAL_SHELLS = SHELLS.filter(isLocal);
/** Every shell and every backend, for cases that depend on each but not on their combination. */
export const EACH_ONCE = SHELLS.filter((target) => isLocal(target) || target.shell === "bash");

export const allowed = (request) => ({ decision: "allow", request: { tool: "test", ...request }, rules: [] });

/** Long enough that only a hang reaches it. */
const PATIENCE_MS = Number(process.env.PTYGATE_TEST_PATIENCE_MS ?? 60_000);

export const waiting = ({ waitFor, ...rest } = {}) => ({
  waitMs: PATIENCE_MS,
  signal: new AbortController().signal,
  waitFor: waitFor && compilePatterns(waitFor),
  ...rest,
});

/** A wait that runs out returns an ordinary result, which would let a hang pass as a slow test. */
async function patiently(wait, call) {
  const started = performance.now();
  const outcome = await call(waiting(wait));
  const hasHung = wait?.waitMs === undefined && performance.now() - started > PATIENCE_MS - 100;
  if (hasHung) throw new Error(`The wait ran out, with ${JSON.stringify(outcome)}`);
  return outcome;
}

/** Opens a terminal in a throwaway home, and drives it as the gateway does. */
export async function start(target, { files = {}, secrets = [], request, clientEnv, ...options } = {}) {
  const home = scratchFolder();
  const folder = scratchFolder();
  // sshd has bash read this file for every command, so a server's usually starts with this guard.
  const guard = !target.isLocal && files[".bashrc"] ? "[[ $- == *i* ]] || return\n" : undefined;
  writeFiles(home, guard ? { ...files, ".bashrc": guard + files[".bashrc"] } : files);
  const env = { PATH: `/usr/bin:/bin:${process.env.PATH}`, HOME: home, ENV: join(home, ".shrc"), ...clientEnv };
  const setup = await target.prepare({ home, env });
  const terminal = await openTerminal(
    allowed({ kind: "open", shell: target.shell ?? "bash", cwd: home, env: {}, ...setup.request, ...request }),
    {
      id: "t1",
      name: "test",
      env,
      cols: 80,
      rows: 24,
      separateStreams: false,
      folder,
      redactor: createRedactor(secrets),
      ...setup.options,
      ...options,
    },
  );
  onCleanup(() => terminal.close());
  const type = (typed, wait, reader = terminal.reader()) =>
    patiently(wait, (options) =>
      terminal.type(allowed({ kind: "input", typed, submitted: "", edited: false, reader }), options),
    );
  return {
    terminal,
    home,
    folder,
    type,
    run: (command, wait, onEnd) =>
      patiently(wait, (options) => terminal.run(allowed({ kind: "run", command }), options, onEnd)),
    press: (keys, wait) => type(encodeKeys(keys, terminal.applicationCursor), wait),
    read: (query, wait) => patiently(wait, (options) => terminal.read({ view: "new", ...query }, options)),
    interrupt: (wait) => patiently(wait, (options) => terminal.interrupt(options)),
    touch: (name) => writeFiles(home, { [name]: "" }),
    has: (name) => existsSync(join(home, name)),
    file: (name) => readFileSync(join(home, name), "utf8"),
  };
}

/**
 * Runs a suite whose cases leave the shell at its prompt and unchanged, with one terminal for each target.
 * `terminalOf(files)` gives that terminal, in its home, which contains only those files.
 */
export function withSharedTerminal(targets, suite) {
  describe.concurrent.each(targets)("on $backend", (target) => {
    const opened = shared(() => start(target));
    async function terminalOf(files = {}) {
      const driver = await opened();
      // An earlier case may have left the alternate screen on.
      await driver.run("cd; printf '\\033[?1049l'");
      for (const name of readdirSync(driver.home)) rmSync(join(driver.home, name), { recursive: true });
      writeFiles(driver.home, files);
      return driver;
    }
    describe(target.shell, { concurrent: false }, () => suite(terminalOf, target));
  });
}

export const done = (output, exit_code = 0) => ({ status: "done", exit_code, output });

/** The start-up file of each shell. */
export const RC = { bash: ".bashrc", zsh: ".zshrc", sh: ".shrc" };

export const numbers = (from, to) => Array.from({ length: to - from + 1 }, (_, index) => from + index).join("\n");
