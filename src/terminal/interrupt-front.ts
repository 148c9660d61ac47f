import { SLOW_MS } from "./shell-state.js";
import { isInteractiveShell } from "./shells.js";
import type { Wiring } from "./wiring.js";

const STARTING_MS = 30;

/** Drops all waiting input and types Ctrl+C, at a moment when that leaves a shell that works. */
export async function interruptFront(parts: Wiring): Promise<void> {
  const { shell, typist, output, channel } = parts;
  if (parts.humanKeys.mayBeUnread) await parts.humanKeys.rescue();
  typist.drop();
  channel.drain();
  shell?.withdraw();
  const command = shell?.command;
  if (shell && command) {
    // Shells mishandle a Ctrl+C that comes while they start a command.
    await parts.briefly(SLOW_MS, () => shell.phase !== "triggered");
    await parts.briefly(STARTING_MS - shell.ageMs, () => shell.command !== command);
  }
  if (parts.ending || (command && shell.command !== command)) return;
  if (shell?.phase === "prompt") {
    if (!parts.humanLine.isHeld || parts.isShellBusyUnmarked) shell.clearLine();
  } else if (shell?.phase !== "ending" || shell.ageMs > SLOW_MS) {
    parts.humanLine.reset();
    output.expectEcho({ text: "\x03", modes: undefined, awaited: false });
    if (shell) shell.interrupt(channel.foreground().programs.some(isInteractiveShell));
    else parts.write("\x03");
  }
}
