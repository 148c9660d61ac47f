// A person's terminal for `wrap`: tmux, which answers queries and keeps modes, with an interactive bash in it.
import { execFileSync } from "node:child_process";
import { basename, join } from "node:path";
import { onCleanup } from "../cleanup.js";
import { scratchFolder, writeFiles } from "../scratch.js";
import { eventually } from "./human.js";
import { MAIN } from "./site.js";

const FLAGS = ["alternate_on", "cursor_flag", "insert_flag", "keypad_cursor_flag", "keypad_flag", "mouse_any_flag"];
const PLACES = ["mouse_sgr_flag", "origin_flag", "wrap_flag", "scroll_region_upper", "scroll_region_lower"];

/** `where` is a `site` or a `project`. In the shell, `$W` is `ptygate wrap` with its flags. */
export async function outerTerminal({ root, workspace, env }, { cols = 80, rows = 24 } = {}) {
  const folder = scratchFolder();
  const wrap = `${process.execPath} ${MAIN} wrap --name ${basename(root)}`;
  writeFiles(folder, { rc: `PS1='[$?]$ '; W='${wrap}'; set -b; unset HISTFILE TMUX TMUX_PANE\n` });
  const tmux = (...args) =>
    execFileSync("tmux", ["-u", "-S", join(folder, "socket"), "-f", "/dev/null", ...args], { env, encoding: "utf8" });
  const size = ["-x", String(cols), "-y", String(rows)];
  tmux("new-session", "-d", ...size, "-c", workspace, "bash", "--rcfile", join(folder, "rc"));
  let isOpen = true;
  const close = () => {
    if (isOpen) tmux("kill-server");
    isOpen = false;
  };
  onCleanup(close);
  const screen = (...flags) => tmux("capture-pane", "-p", ...flags).trimEnd();
  const format = (text) => tmux("display-message", "-p", text).trim();
  const terminal = {
    tmux,
    close,
    screen,
    format,
    modes: () => format([...FLAGS, ...PLACES].map((name) => `${name}=#{${name}}`).join(" ")),
    termios: () => execFileSync("stty", ["-g", "-F", format("#{pane_tty}")], { encoding: "utf8" }),
    press: (...keys) => tmux("send-keys", ...keys),
    type: (text) => tmux("send-keys", "-H", ...[...Buffer.from(text)].map((byte) => byte.toString(16))),
    enter: (line) => terminal.type(`${line}\r`),
    resize: (width, height) => tmux("resize-window", "-x", String(width), "-y", String(height)),
    async shows(pattern) {
      let text;
      await eventually(() => (text = screen())).toMatch(pattern);
      return text.match(pattern);
    },
    /** Waits for the shell's prompt, after a command that ended with `code`. */
    prompts: (code) => terminal.shows(new RegExp(String.raw`\[${code}\]\$$`)),
  };
  await terminal.prompts(0);
  return terminal;
}
