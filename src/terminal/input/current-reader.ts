import type { InputReader } from "../../policy/request.js";
import { isInteractiveShell } from "../shell/dialects.js";
import type { TerminalParts } from "../terminal-parts.js";

const AT_PROMPT: InputReader = { kind: "shell", programs: [], shellBehind: false };
/** Stands for a driven shell that reads an answer, not a command. */
const READ_BUILTIN = [["read"]];

/** Who would get what is typed now. */
export function currentReader(parts: TerminalParts, isFar: boolean): InputReader {
  const { channel, shell, exitStatus: ending } = parts;
  if (ending) return { kind: "unknown", programs: [], shellBehind: false };
  if (parts.idle) return AT_PROMPT;
  if (isFar && !channel.isConnecting) {
    const argv = parts.lastStarted;
    const waits = argv && parts.mayWaitForInput && parts.output.seemsToWait;
    return { kind: waits ? "program" : "unknown", programs: argv ? [argv] : [], shellBehind: false };
  }
  const foreground = channel.foreground();
  const { activity, background: behind } = foreground;
  const others = shell?.identity.othersIn(foreground) ?? foreground.programs;
  const kind = activity === "reading" && parts.mayWaitForInput ? "program" : "unknown";
  const hasOtherShell = behind.some(({ argv, image }) => isInteractiveShell(argv) && !shell?.identity.is(argv, image));
  return {
    kind,
    programs: kind === "program" && others.length === 0 ? READ_BUILTIN : others,
    shellBehind: activity === "unseen" || hasOtherShell,
  };
}
