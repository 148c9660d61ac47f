import { type ChildProcess, spawn } from "node:child_process";
import { delimiter } from "node:path";
import { childStdio } from "../../common/process/children.js";
import type { Client } from "../../gateway/client.js";
import type { Confiner } from "../../gateway/elevation/confiner.js";

/** Maps a program's name to the arguments that make it show a text literally. The first installed one is used. */
export type DesktopPrograms = Readonly<Record<string, (text: string) => string[]>>;

/** The variables needed to reach the desktop. Any other could load code from a path that the agent can write. */
const DESKTOP_VARIABLE =
  /^(?:DISPLAY|WAYLAND_DISPLAY|XAUTHORITY|DBUS_SESSION_BUS_ADDRESS|XDG_(?:RUNTIME_DIR|CURRENT_DESKTOP|SESSION_TYPE)|HOME)$/;

/** For a program that parses its text as markup. */
export const escapeMarkup = (text: string): string => text.replace(/[&<>\\]/g, (one) => `&#${one.charCodeAt(0)};`);

/** The text is an argument of the script, and never part of it. */
export const appleScript = (statement: string, text: string): string[] => [
  ...["on run argv", statement, "end run"].flatMap((line) => ["-e", line]),
  text,
];

const hasDesktop = ({ env }: Client): boolean =>
  process.platform === "darwin" ? !env.SSH_CONNECTION : !!(env.DISPLAY || env.WAYLAND_DISPLAY);

/** Shows `text` on the client's desktop, if it has one and one of `programs` is in a trusted directory. */
export function showOnDesktop(
  client: Client,
  confiner: Confiner,
  programs: DesktopPrograms,
  text: string,
  signal: AbortSignal,
): ChildProcess | undefined {
  // A service would start, as root, a program that the client's variables choose.
  if (client.account || !hasDesktop(client)) return undefined;
  const profile = confiner.profileFor(client);
  const directories = confiner.trustedDirectories(client, profile);
  for (const [name, argumentsFor] of Object.entries(programs)) {
    const file = confiner.trustedProgram(client, name, profile);
    if (!file) continue;
    const variables = Object.entries(client.env).filter(([variable]) => DESKTOP_VARIABLE.test(variable));
    // The locale sets the encoding of the arguments and of a typed password, and many clients pass none on.
    const env = { ...Object.fromEntries(variables), PATH: directories.join(delimiter), LC_ALL: "C.UTF-8" };
    return spawn(file, argumentsFor(text), { cwd: "/", env, signal, stdio: childStdio("ignore", "pipe", "ignore") });
  }
  return undefined;
}
