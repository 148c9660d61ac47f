import { isInteractiveShell } from "../shell/dialects.js";
import { SHELL_STEP_MS } from "../shell/interrupt-retry.js";
import type { TerminalParts } from "../terminal-parts.js";

const STARTING_MS = 30;

/** Drops all queued input and types Ctrl+C, at a moment when the shell handles it correctly. */
export async function interruptForeground(parts: TerminalParts): Promise<void> {
  const { shell, inputQueue, output, channel } = parts;
  if (parts.humanKeys.mayBeUnread) await parts.humanKeys.rescue();
  inputQueue.drop();
  channel.drain();
  shell?.withdraw();
  const command = shell?.command;
  if (shell && command) {
    // Shells mishandle a Ctrl+C that comes while they start a command.
    await parts.waitUntil(SHELL_STEP_MS, () => shell.phase !== "triggered");
    await parts.waitUntil(STARTING_MS - shell.ageMs, () => shell.command !== command);
  }
  if (parts.exitStatus || (command && shell.command !== command)) return;
  if (shell?.phase === "prompt") {
    if (!parts.humanLine.isInProgress || parts.isShellBusyUnmarked) shell.clearLine();
  } else if (shell?.phase !== "ending" || shell.ageMs > SHELL_STEP_MS) {
    parts.humanLine.reset();
    output.expectEcho({ text: "\x03", modes: undefined, awaited: false });
    if (shell) shell.interrupt(channel.foreground().programs.some(isInteractiveShell));
    else parts.write("\x03");
  }
}
