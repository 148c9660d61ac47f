// The tools of the sessions toolset that open and list.
import { z } from "zod";
import { Advice, joinMessages, NAME } from "../../../common/advice.js";
import type { TerminalDetails } from "../../../gateway/registry/terminal-details.js";
import type { TerminalListing } from "../../../gateway/registry/terminal-listing.js";
import type { Result } from "../../../gateway/result.js";
import type { OpenArguments } from "../../../gateway/tools/open-arguments.js";
import type { WaitArguments } from "../../../gateway/wait-arguments.js";
import type { Tool } from "../../tool.js";
import { baud, command, onlyZero, path, port, terminalId } from "../arguments.js";
import type { PlanContext } from "../compat/adapter.js";
import { AFTER_OPENING, invalid, NO_NOTICE } from "../compat/conversions.js";
import { type Shape, type Step, step } from "../compat/step.js";
import { adapter, idOf, summaryOf, targetOf, typeOf } from "./session.js";

const DEFAULT_SHELL = "/bin/bash";
const SSH_PORT = 22;
const NO_ROTATION = "Logs are not rotated: use logrotate with copytruncate";
const HOST_KEY_NOTICE =
  "ignore_host_key skips no check: a human is asked about an unknown key, and a changed one is refused.";

/** After an approval, waits as long as a login may take, but not for the command. */
const AFTER_LOGIN: WaitArguments = { wait_ms: 25_000, max_bytes: 0, literal: { until: "now", peek: true } };

const logging = z.strictObject({
  log_file: path.describe("Output is appended to it, with secrets masked.").optional(),
  log_max_size: onlyZero(NO_ROTATION),
  log_max_files: z
    .int()
    .min(0)
    .refine((count) => count === 0 || count === 3, NO_ROTATION)
    .optional(),
});

const login = {
  host: z.string().max(320),
  user: z.string().max(64),
  port: port.describe("Default 22, or what ssh's configuration says.").optional(),
  key_path: path.optional(),
  password: z
    .string()
    .describe("Refused. Use send_secret.")
    .refine(
      (text) => text === "",
      "A password may not pass through you. Leave it out, and call send_secret at the prompt",
    )
    .optional(),
  ignore_host_key: z.boolean().describe("A human is asked about an unknown key either way.").optional(),
};

const createdOf = (details: TerminalDetails): object => ({
  session_id: idOf(details),
  type: typeOf(details),
  [details.kind === "local" ? "command" : "target"]: targetOf(details),
});

const asksForPassword = ({ status, hint }: Result): boolean =>
  status === "waiting_input" && hint instanceof Advice && hint.mentions(NAME.secret);

const openStep = (context: PlanContext, args: OpenArguments, notice?: string | false): Step =>
  step("open", args, ({ terminal = "", log_file }) => ({ ...createdOf(context.details(terminal)), log_file }), {
    afterwards: args.kind === "local" ? AFTER_OPENING : AFTER_LOGIN,
    notice: (result) => joinMessages(asksForPassword(result) && result.hint, notice),
  });

const createLocal = adapter.tool({
  name: "create_local_session",
  description: "Start a local shell, or a program such as a REPL, and get its session_id.",
  input: logging.extend({ command: command.describe(`Default ${DEFAULT_SHELL}.`).optional() }),
  plan: ({ command, log_file }, context) =>
    openStep(context, { kind: "local", ...(command ? { command } : { shell: DEFAULT_SHELL }), log_file }),
});

function isAt(details: TerminalDetails, target: string, port: number | undefined): boolean {
  const actualPort = Number(/:(\d+)$/.exec(details.target ?? "")?.[1] ?? SSH_PORT);
  return targetOf(details) === target && actualPort === (port ?? actualPort);
}

const createSsh = adapter.tool({
  name: "create_ssh_session",
  description: "Log in to a host. If it asks for a password, call send_secret.",
  input: logging.extend({
    ...login,
    persistent: z.boolean().describe("Keep it in tmux on the host, where it survives a lost link.").optional(),
    command: command.describe("Runs in place of a shell.").optional(),
    session_id: terminalId.describe("Reattach to this persistent session.").optional(),
  }),
  plan({ host, user, port, key_path, log_file, ignore_host_key, session_id, ...args }, context) {
    const notice = ignore_host_key && HOST_KEY_NOTICE;
    const common = { kind: "ssh", host, user, port, key_path, log_file } as const;
    if (!session_id)
      return openStep(context, { ...common, persistent: args.persistent, command: args.command || undefined }, notice);
    if (args.command) throw invalid("A session that is reattached has its command already.", "Leave out command.");
    const isConnected = (one: TerminalDetails): boolean =>
      idOf(one) === session_id && isAt(one, `${user}@${host}`, port) && one.is_alive && one.state !== "disconnected";
    const connected = context.ownTerminals().find(isConnected);
    if (!connected) return openStep(context, { ...common, name: session_id, persistent: true, rejoin: true }, notice);
    if (log_file)
      throw invalid("That session is still connected, and keeps the log that it has.", "Leave out log_file.");
    return step("attach", { terminal: connected.terminal, peek: true }, () => createdOf(connected));
  },
});

const createSerial = adapter.tool({
  name: "create_serial_session",
  description: "Open a serial device.",
  input: logging
    .extend({
      device: path.describe("Such as /dev/ttyUSB0.").optional(),
      port: path.describe("The same as device.").optional(),
      baud_rate: baud.describe("Default 9600.").optional(),
      baud: baud.describe("The same as baud_rate.").optional(),
    })
    .refine(({ device, port }) => (device ?? port) === (port ?? device), "device and port differ")
    .refine(({ baud, baud_rate }) => (baud ?? baud_rate) === (baud_rate ?? baud), "baud and baud_rate differ"),
  plan: ({ device, port, baud_rate, baud, log_file }, context) =>
    openStep(context, { kind: "serial", device: device ?? port, baud: baud_rate ?? baud, log_file }),
});

const entryOf = (details: TerminalDetails): object => ({
  id: idOf(details),
  ...summaryOf(details),
  detached: details.detached || undefined,
});

const remoteEntryOf = ({
  name,
  command,
  state,
  created_at,
  last_used_at,
}: TerminalListing): Record<string, unknown> => ({
  id: name,
  name,
  command,
  is_alive: state !== "exited",
  created_at,
  last_used: last_used_at,
  status: state === "running" ? "running" : "idle",
});

const list = adapter.tool({
  name: "list_sessions",
  description: "List your sessions.",
  isReadOnly: true,
  input: z.strictObject({}),
  plan: (_args, context) => step("list", {}, () => context.ownTerminals().map(entryOf)),
});

const listRemote = adapter.tool({
  name: "list_remote_sessions",
  description: "List your persistent sessions on a host. create_ssh_session with session_id reattaches to one.",
  isReadOnly: true,
  input: z.strictObject({ ...login, status: z.enum(["running", "idle"]).optional() }),
  plan({ host, user, port, key_path, status, ignore_host_key }) {
    const shape: Shape = ({ terminals }) =>
      (terminals as TerminalListing[]).map(remoteEntryOf).filter((entry) => entry.status === (status ?? entry.status));
    return step(
      "list",
      { host, user, port, key_path },
      shape,
      ignore_host_key ? { notice: () => HOST_KEY_NOTICE } : NO_NOTICE,
    );
  },
});

export const createTools: readonly Tool[] = [createLocal, createSsh, createSerial, list, listRemote];
