import type { InputReader } from "../../policy/request.js";
import { isInteractiveShell } from "../shell/dialects.js";
import type { TerminalParts } from "../terminal-parts.js";

const AT_PROMPT: InputReader = { kind: "shell", programs: [], shellBehind: false };
/** Represents a driven shell that is in `read`, so that its input is data and not a command. */
const READ_BUILTIN = [["read"]];

/** Which program would read what is typed now. */
export function currentReader(parts: TerminalParts, isRemote: boolean): InputReader {
  const { channel, shell, exitStatus } = parts;
  if (exitStatus) return { kind: "unknown", programs: [], shellBehind: false };
  if (parts.idle) return AT_PROMPT;
  if (isRemote && !channel.isConnecting) {
    const argv = parts.lastStarted;
    const waits = argv && parts.mayWaitForInput && parts.output.seemsToWait;
    return { kind: waits ? "program" : "unknown", programs: argv ? [argv] : [], shellBehind: false };
  }
  const foreground = channel.foreground();
  const { activity, background } = foreground;
  const others = shell?.identity.othersIn(foreground) ?? foreground.programs;
  const kind = activity === "reading" && parts.mayWaitForInput ? "program" : "unknown";
  const otherShell = background.find(({ argv, image }) => isInteractiveShell(argv) && !shell?.identity.is(argv, image));
  return {
    kind,
    programs: kind === "program" && others.length === 0 ? READ_BUILTIN : others,
    shellBehind: activity === "unseen" || otherShell !== undefined,
  };
}
