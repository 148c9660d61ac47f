import { isIPv6 } from "node:net";
import { resolve } from "node:path";
import { advice, type Message, NAME } from "../../common/advice.js";
import { GateError } from "../../common/errors.js";
import { expandHome } from "../../common/locations.js";
import { printable } from "../../common/text/printable.js";
import type { OpenRequest, Remote } from "../../policy/request.js";
import { type SerialSettings, serialDeviceAt } from "../../terminal/backends/serial-channel.js";
import { NO_SHELL } from "../../terminal/open/remote-setup.js";
import type { Client } from "../client.js";
import type { Call } from "../pipeline/plan.js";
import type { OpenOptions } from "../registry/open-options.js";
import type { WaitArguments } from "../wait-arguments.js";
import type { AdvanceApproval } from "./advance-approval.js";

export interface SshArguments {
  readonly host?: string;
  readonly user?: string;
  readonly port?: number;
  readonly key_path?: string;
}

export interface OpenArguments extends SshArguments, Readonly<OpenOptions> {
  readonly kind?: "local" | "ssh" | "serial";
  readonly shell?: string;
  readonly env?: Readonly<Record<string, string>>;
  readonly name?: string;
  readonly project?: string;
  readonly cols?: number;
  readonly rows?: number;
  readonly separate_streams?: boolean;
  readonly wait_ms?: number;
  readonly backend?: "pty" | "tmux";
  /** The tmux session's name, if it differs from the project's. */
  readonly session?: string;
  readonly persistent?: boolean;
  /** The persistent terminal of that name must already exist. */
  readonly rejoin?: boolean;
  readonly device?: string;
  readonly framing?: string;
  readonly line_ending?: SerialSettings["lineEnding"];
  readonly flow_control?: SerialSettings["flowControl"];
  /** Also reads the screen with this wait, and returns it as `output`. */
  readonly shows?: WaitArguments;
  /** The terminal's output is appended to this file. */
  readonly log_file?: string;
  /** The agent's explanation, shown if a human is asked. */
  readonly justification?: string;
  readonly advance?: AdvanceApproval;
}

type Kind = NonNullable<OpenArguments["kind"]>;

/** The kinds of terminal that each argument applies to. An unlisted argument applies to all. */
const KINDS_BY_ARGUMENT: Readonly<Record<string, readonly Kind[]>> = {
  ...Object.fromEntries(["command", "shell", "cwd", "env"].map((name) => [name, ["local", "ssh"]])),
  ...Object.fromEntries(["backend", "separate_streams"].map((name) => [name, ["local"]])),
  ...Object.fromEntries(["host", "user", "port", "key_path", "persistent"].map((name) => [name, ["ssh"]])),
  ...Object.fromEntries(["device", "baud", "framing", "line_ending", "flow_control"].map((name) => [name, ["serial"]])),
};

// ssh puts these into ProxyCommand and Match lines, which a shell runs. None may start like an option.
const HOST = /^\w[\w.-]*$/;
const USER = /^\w[\w.@-]*$/;

const invalid = (why: string, next: Message): GateError =>
  new GateError("invalid", { what: "No terminal was opened.", why, next });

const kindOf = ({ kind, host, device }: OpenArguments): Kind =>
  kind ?? (host !== undefined ? "ssh" : device !== undefined ? "serial" : "local");

function assertCompatible(args: OpenArguments): void {
  const kind = kindOf(args);
  for (const [name, value] of Object.entries(args)) {
    const kinds = KINDS_BY_ARGUMENT[name];
    const isDefault = value === undefined || value === false || (name === "backend" && value === "pty");
    if (isDefault || !kinds || kinds.includes(kind)) continue;
    const instead = name === "backend" && kind === "ssh" ? " For tmux on the host, give persistent: true." : "";
    throw invalid(
      `${name} applies only to kind ${kinds.join(" or ")}, and this is ${kind}.`,
      `Leave it out.${instead}`,
    );
  }
  if (args.backend === "tmux" && args.separate_streams) {
    throw invalid("A tmux pane keeps one stream.", advice`Use ${NAME.ptyBackend}, or redirect stderr to a file.`);
  }
  if (args.shell === NO_SHELL && kind === "ssh" && (args.command ?? args.cwd ?? args.env ?? args.persistent)) {
    throw invalid("A host's own console takes no command, cwd, env or persistent.", "Open it, then type to it.");
  }
  if (args.persistent && !/^[\w-]*$/.test(args.name ?? "")) {
    throw invalid("The name of a persistent terminal is also its session's.", "Use letters, digits, _ and -.");
  }
}

export const resolveClientPath = (path: string, { workspace, home }: Client): string =>
  resolve(workspace, expandHome(path, home));

function hostOf({ host: given, user: named, port }: SshArguments): Remote {
  if (given === undefined) throw invalid("Kind ssh needs a host.", "Give a name, an address or an alias.");
  const at = named === undefined ? given.lastIndexOf("@") : -1;
  const user = at < 0 ? named : given.slice(0, at);
  const host = given.slice(at + 1).replace(/^\[(.*:.*)\]$/, "$1");
  if (!HOST.test(host) && !(isIPv6(host) && !host.includes("%"))) {
    const why = `"${printable(given)}" is not a host's name or address.`;
    throw invalid(why, "Give user and port as arguments of their own.");
  }
  if (user !== undefined && !USER.test(user)) {
    throw invalid(`"${printable(user)}" is not a user's name.`, "Use letters, digits and . _ @ - only.");
  }
  return { kind: "ssh", host, ...(user !== undefined && { user }), ...(port !== undefined && { port }) };
}

export function keyFileOf({ key_path: path }: SshArguments, client: Client): string | undefined {
  // ssh expands % tokens and the user's environment variables in this path.
  if (path && /[%$"\\\p{C}]/u.test(path))
    throw invalid('key_path may not contain %, $, " or \\.', "Give a plain path.");
  return path && resolveClientPath(path, client);
}

export const serialSettingsOf = (args: OpenArguments): SerialSettings => ({
  baud: args.baud ?? 9600,
  framing: args.framing ?? "8N1",
  lineEnding: args.line_ending ?? "cr",
  flowControl: args.flow_control ?? "none",
});

function deviceOf({ device }: OpenArguments, client: Client): Remote {
  if (device === undefined) throw invalid("Kind serial needs a device.", "Give one such as /dev/ttyUSB0.");
  return { kind: "serial", device: serialDeviceAt(resolveClientPath(device, client)) };
}

export function openRequest({ client, tool }: Call, args: OpenArguments): OpenRequest {
  assertCompatible(args);
  const kind = kindOf(args);
  const { command, env = {} } = args;
  if (kind !== "local") {
    const remote = kind === "ssh" ? hostOf(args) : deviceOf(args, client);
    return { kind: "open", tool, remote, command, shell: args.shell ?? "", cwd: args.cwd ?? "", env };
  }
  const shell = args.shell ?? client.policy.settings.terminal.shell;
  return { kind: "open", tool, command, shell, cwd: resolveClientPath(args.cwd ?? ".", client), env };
}
