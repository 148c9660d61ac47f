import { execFileSync, spawnSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";

const WAIT_MS = 30_000;
const POLL_MS = 200;

/** A person's terminal: bash, with the prompt `$ `, on a tmux server of its own. */
export function tmuxScreen({ become, env, cwd, socket, cols = 100, rows = 40 }) {
  const [command, ...prefix] = [...become, "tmux", "-f", "/dev/null", "-S", socket];
  const tmux = (...args) => execFileSync(command, [...prefix, ...args], { cwd, env, encoding: "utf8" });
  tmux("new-session", "-d", "-x", `${cols}`, "-y", `${rows}`, "env -u TMUX -u TMUX_PANE PS1='$ ' bash --norc");
  /** With `-e` it has the colours, and with `-S -` the scrollback. */
  const text = (...flags) => tmux("capture-pane", "-p", ...flags).trimEnd();
  return {
    tmux,
    text,
    type: (keys) => tmux("send-keys", "-l", "--", keys),
    enter: (line) => tmux("send-keys", "-l", "--", line, ";", "send-keys", "Enter"),
    /** Takes tmux's names, such as `Enter` and `C-z`. */
    press: (...keys) => tmux("send-keys", ...keys),
    paste: (pasted) => tmux("set-buffer", "--", pasted, ";", "paste-buffer", "-p"),
    resize: (cols, rows) => tmux("resize-window", "-x", `${cols}`, "-y", `${rows}`),
    /** Gives the screen once it matches. */
    async shows(pattern, waitMs = WAIT_MS) {
      for (const end = Date.now() + waitMs; ; await sleep(POLL_MS)) {
        const seen = text();
        if (pattern.test(seen)) return seen;
        if (Date.now() > end) throw new Error(`The screen never showed ${pattern}:\n${seen}`);
      }
    },
    close: () => spawnSync(command, [...prefix, "kill-server"], { env }),
  };
}
