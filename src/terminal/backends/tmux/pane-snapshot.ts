import { tryOrUndefined } from "../../../common/errors.js";
import type { PaneSnapshot } from "../../channel.js";
import { newNonce } from "../../shell/marks.js";
import type { TmuxControl } from "./tmux-control.js";

/** A pane's scrollback limit. tmux drops a tenth at a time. */
export const HISTORY_LINES = 20_000;

export const encodePaneOption = (value: object): string => Buffer.from(JSON.stringify(value)).toString("base64url");

export const decodePaneOption = (text = ""): unknown =>
  tryOrUndefined(() => JSON.parse(Buffer.from(text, "base64url").toString()));

/** A program chooses the last three, so each is queried separately. */
const FIELDS = [
  "#{pane_id} #{pane_pid} #{session_attached} #{pane_tty}",
  "#{cursor_x} #{cursor_y} #{pane_height} #{alternate_on} #{keypad_cursor_flag} #{history_size}",
  "#{@ptygate-shell} #{@ptygate-input}",
  "#{pane_path}",
  "#{pane_current_command}",
  "#{pane_current_path}",
];

/** Output that draws what `lines` show, and leaves the cursor where it was. */
function redrawn(lines: readonly string[], [x = 0, y = 0, height = 0, isAlternate, hasCursorKeys]: number[]): string {
  const modes = hasCursorKeys ? "\x1b[?1h" : "";
  if (isAlternate) return `\x1b[?1049h${modes}\x1b[H${lines.slice(-height).join("\r\n")}\x1b[${y + 1};${x + 1}H`;
  const used = lines.slice(0, lines.findLastIndex((line) => line !== "") + 1);
  return `${used.join("\r\n")}${x === 0 && used.length > 0 ? "\r\n" : ""}${modes}`;
}

/** Calls `found` at the point in the output stream where the capture was taken, unless the pane is gone. */
export function captureSnapshot(
  control: TmuxControl,
  id: string,
  found: (identity: string, snapshot: PaneSnapshot) => void,
): Promise<void> {
  const values: string[] = [];
  for (const field of FIELDS) {
    control.command(
      ["display-message", "-p", "-t", id, field],
      ({ lines }) => values.push(lines.join("\n")),
      newNonce(),
    );
  }
  return new Promise((resolve) => {
    const capture = ["capture-pane", "-p", "-e", "-J", "-S", "-", "-t", id];
    control.command(
      capture,
      ({ isError, lines }) => {
        const [identity = "", screen = "", stored = "", lastMark = "", foregroundName = "", directory = ""] = values;
        const numbers = screen.split(" ").map(Number);
        const isTruncated = (numbers[5] ?? 0) >= HISTORY_LINES * 0.9;
        const scrollback = redrawn(lines, numbers);
        const [shell, input] = stored.split(" ").map((value) => decodePaneOption(value));
        if (!isError) found(identity, { scrollback, isTruncated, lastMark, foregroundName, directory, shell, input });
        resolve();
      },
      newNonce(),
    );
  });
}
