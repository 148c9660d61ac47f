import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { createRedactor } from "../../src/redact/create-redactor.js";
import { encodeKeys } from "../../src/terminal/keys.js";
import { openTerminal } from "../../src/terminal/open.js";
import { compilePatterns } from "../../src/terminal/patterns.js";
import { lacks } from "../support/programs.js";
import { scratchFolder, writeFiles } from "../support/scratch.js";

/** Every behaviour test runs against each of these. A new backend is a new row. */
export const BACKENDS = [{ backend: "pty", openTerminal }];

const shells = ["bash", "zsh", "sh"].filter((shell) => shell !== "zsh" || !lacks("zsh"));
export const SHELLS = BACKENDS.flatMap((backend) => shells.map((shell) => ({ ...backend, shell })));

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
  writeFiles(home, files);
  const terminal = await target.openTerminal(
    allowed({ kind: "open", shell: target.shell ?? "bash", cwd: home, env: {}, ...request }),
    {
      id: "t1",
      name: "test",
      env: { PATH: `/usr/bin:/bin:${process.env.PATH}`, HOME: home, ENV: join(home, ".shrc"), ...clientEnv },
      cols: 80,
      rows: 24,
      separateStreams: false,
      folder,
      redactor: createRedactor(secrets),
      ...options,
    },
  );
  onTestFinished(() => terminal.close());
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
