import { type ChildProcess, spawn } from "node:child_process";
import { delimiter } from "node:path";
import { childStdio } from "../../common/process/children.js";
import type { Client } from "../../gateway/client.js";
import type { Confiner } from "../../gateway/elevation/confiner.js";

/** By a program's name, the arguments with which it shows a text as it is. The first that is installed is used. */
export type DesktopPrograms = Readonly<Record<string, (text: string) => string[]>>;

/** What finds the desktop. Any other variable could load code from where the agent writes. */
const DESKTOP_VARIABLE =
  /^(?:DISPLAY|WAYLAND_DISPLAY|XAUTHORITY|DBUS_SESSION_BUS_ADDRESS|XDG_(?:RUNTIME_DIR|CURRENT_DESKTOP|SESSION_TYPE)|HOME)$/;

/** For a program that reads markup. */
export const escapeMarkup = (text: string): string => text.replace(/[&<>\\]/g, (one) => `&#${one.charCodeAt(0)};`);

/** The text is an argument of the script, and never part of it. */
export const appleScript = (statement: string, text: string): string[] => [
  ...["on run argv", statement, "end run"].flatMap((line) => ["-e", line]),
  text,
];

const hasDesktop = ({ env }: Client): boolean =>
  process.platform === "darwin" ? !env.SSH_CONNECTION : !!(env.DISPLAY || env.WAYLAND_DISPLAY);

/** Shows `text` on the desktop of the user of `client`, if there is one and one of `programs` is safely installed. */
export function showOnDesktop(
  client: Client,
  confiner: Confiner,
  programs: DesktopPrograms,
  text: string,
  signal: AbortSignal,
): ChildProcess | undefined {
  // A service would start, as root, a program that the client's variables choose.
  if (client.account || !hasDesktop(client)) return undefined;
  const setting = confiner.profileFor(client);
  const folders = confiner.trustedDirectories(client, setting);
  for (const [name, argumentsFor] of Object.entries(programs)) {
    const file = confiner.trustedProgram(client, name, setting);
    if (!file) continue;
    const variables = Object.entries(client.env).filter(([variable]) => DESKTOP_VARIABLE.test(variable));
    // The locale says how it reads its arguments and prints a password, and many clients pass none on.
    const env = { ...Object.fromEntries(variables), PATH: folders.join(delimiter), LC_ALL: "C.UTF-8" };
    return spawn(file, argumentsFor(text), { cwd: "/", env, signal, stdio: childStdio("ignore", "pipe", "ignore") });
  }
  return undefined;
}
