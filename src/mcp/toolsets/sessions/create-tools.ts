// The tools of the sessions toolset that open and list.

import { z } from "zod";
import { Advice, joinMessages, NAME } from "../../../common/advice.js";
import type { TerminalDetails } from "../../../gateway/registry/terminal-details.js";
import type { TerminalListing } from "../../../gateway/registry/terminal-listing.js";
import type { Result } from "../../../gateway/result.js";
import type { OpenArguments } from "../../../gateway/tools/open-arguments.js";
import type { WaitArguments } from "../../../gateway/wait-arguments.js";
import type { Tool, ToolContext } from "../../tool.js";
import { command, onlyZero, path, terminalId } from "../arguments.js";
import { Step } from "../compat/adapter.js";
import { AFTER_OPENING, invalid, noNotice } from "../compat/conversions.js";
import { adapter, idOf, targetOf, typeOf } from "./session.js";

const DEFAULT_SHELL = "/bin/bash";
const SSH_PORT = 22;
const NO_ROTATION = "Logs are not rotated: use logrotate with copytruncate";
const KEYS_COUNT =
  "ignore_host_key skips no check: a human is asked about an unknown key, and a changed one is refused.";

/** After an approval: as long as a login may take, and no wait for what runs there. */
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

const port = z.int().min(1).max(65_535);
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

function openStep({ gateway, call: asking }: ToolContext, args: OpenArguments, notice?: string | false): Step {
  const isLocal = args.kind === "local";
  const isLoggingIn = ({ status, hint }: Result): boolean =>
    status === "waiting_input" && hint instanceof Advice && hint.mentions(NAME.secret);
  return new Step({
    act: (call) => gateway.open(call, args),
    afterwards: isLocal ? AFTER_OPENING : AFTER_LOGIN,
    shape: ({ terminal = "", log_file }) => ({ ...createdOf(gateway.details(asking, terminal)), log_file }),
    notice: (result) => joinMessages(isLoggingIn(result) && result.hint, notice),
  });
}

const createLocal = adapter.tool({
  name: "create_local_session",
  description: "Start a local shell, or a program such as a REPL, and get its session_id.",
  input: logging.extend({ command: command.describe(`Default ${DEFAULT_SHELL}.`).optional() }),
  plan: (context, { command, log_file }) =>
    openStep(context, { kind: "local", ...(command ? { command } : { shell: DEFAULT_SHELL }), log_file }),
});

function isAt(details: TerminalDetails, target: string, port: number | undefined): boolean {
  const itsPort = Number(/:(\d+)$/.exec(details.target ?? "")?.[1] ?? SSH_PORT);
  return targetOf(details) === target && itsPort === (port ?? itsPort);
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
  plan(context, { host, user, port, key_path, log_file, ignore_host_key, session_id, ...args }) {
    const { gateway, call: asking } = context;
    const notice = ignore_host_key && KEYS_COUNT;
    const common = { kind: "ssh", host, user, port, key_path, log_file } as const;
    if (!session_id)
      return openStep(context, { ...common, persistent: args.persistent, command: args.command || undefined }, notice);
    if (args.command) throw invalid("A session that is reattached has its command already.", "Leave out command.");
    const isLinked = (one: TerminalDetails): boolean =>
      idOf(one) === session_id && isAt(one, `${user}@${host}`, port) && one.is_alive && one.state !== "disconnected";
    const linked = gateway.detailsOfAll(asking).find(isLinked);
    if (!linked) return openStep(context, { ...common, name: session_id, persistent: true, rejoin: true }, notice);
    if (log_file)
      throw invalid("That session is still connected, and keeps the log that it has.", "Leave out log_file.");
    return new Step({
      act: (call) => gateway.attach(call, { terminal: linked.terminal, peek: true }),
      shape: () => createdOf(linked),
    });
  },
});

const baud = z.int().min(50).max(20_000_000).optional();

const createSerial = adapter.tool({
  name: "create_serial_session",
  description: "Open a serial device.",
  input: logging
    .extend({
      device: path.describe("Such as /dev/ttyUSB0.").optional(),
      port: path.describe("The same as device.").optional(),
      baud_rate: baud.describe("Default 9600."),
      baud: baud.describe("The same as baud_rate."),
    })
    .refine(({ device, port }) => (device ?? port) === (port ?? device), "device and port differ")
    .refine(({ baud, baud_rate }) => (baud ?? baud_rate) === (baud_rate ?? baud), "baud and baud_rate differ"),
  plan: (context, args) =>
    openStep(context, {
      kind: "serial",
      device: args.device ?? args.port,
      baud: args.baud_rate ?? args.baud,
      log_file: args.log_file,
    }),
});

const list = adapter.tool({
  name: "list_sessions",
  description: "List your sessions.",
  isReadOnly: true,
  input: z.strictObject({}),
  plan: ({ gateway, call: asking }) =>
    new Step({
      act: (call) => gateway.list(call, {}),
      shape: () =>
        gateway.detailsOfAll(asking).map((details) => ({
          id: idOf(details),
          type: typeOf(details),
          target: targetOf(details),
          is_alive: details.is_alive,
          created_at: details.created_at,
          last_used: details.last_used_at,
          detached: details.detached || undefined,
        })),
    }),
});

const listRemote = adapter.tool({
  name: "list_remote_sessions",
  description: "List your persistent sessions on a host. create_ssh_session with session_id reattaches to one.",
  isReadOnly: true,
  input: z.strictObject({ ...login, status: z.enum(["running", "idle"]).optional() }),
  plan: ({ gateway }, { host, user, port, key_path, status, ignore_host_key }) =>
    new Step({
      act: (call) => gateway.list(call, { host, user, port, key_path }),
      shape: ({ terminals }) =>
        (terminals as TerminalListing[])
          .map(({ name, command, state, created_at, last_used_at }) => ({
            id: name,
            name,
            command,
            is_alive: state !== "exited",
            created_at,
            last_used: last_used_at,
            status: state === "running" ? "running" : "idle",
          }))
          .filter((entry) => entry.status === (status ?? entry.status)),
      notice: ignore_host_key ? () => KEYS_COUNT : noNotice,
    }),
});

export const createTools: readonly Tool[] = [createLocal, createSsh, createSerial, list, listRemote];
