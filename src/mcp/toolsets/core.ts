import { z } from "zod";
import { defineTool, type Toolset } from "../tool.js";
import { baud, command, height, label, MEGABYTE, milliseconds, path, port, variables, width } from "./arguments.js";
import { CONFIRM, CONFIRM_DESCRIPTION, confirmInput } from "./confirm.js";

const SIGNALS = ["INT", "TERM", "KILL", "HUP", "QUIT", "TSTP", "CONT", "USR1", "USR2"] as const;

const terminal = z.string().max(64).describe("Id or name. Default: your own shell.").optional();
const cols = width.optional();
const rows = height.optional();
const waitMs = milliseconds.optional();
const maxBytes = z.int().min(64).max(MEGABYTE).describe("Most output to return. Default 8192.").optional();
const waitFor = z.array(z.string()).max(32).describe("Regexes (RE2); any one in new output ends the wait.").optional();
const sshLogin = {
  host: z.string().max(320).optional(),
  user: z.string().max(64).optional(),
  port: port.optional(),
  key_path: path.optional(),
};

const run = defineTool({
  name: "terminal_run",
  description:
    "Run a shell command and get its output, exit_code and cwd. Use this by default. The shell keeps its directory " +
    "and variables. If status is running, go on with terminal_read; if waiting_input, answer with terminal_send.",
  input: z.strictObject({
    command: command.describe("Shell text; may have several lines."),
    terminal,
    wait_ms: waitMs.describe("Default 30000. The command goes on after the wait."),
    max_bytes: maxBytes,
    unconfined: z
      .boolean()
      .describe("Ask the human to run it outside the sandbox, when that is in the way.")
      .optional(),
  }),
  handle: ({ gateway, call }, args) => gateway.run(call, args),
});

const open = defineTool({
  name: "terminal_open",
  description:
    "Open another terminal, for something that runs beside your own shell: a server, a REPL, a debugger, an SSH host or a serial device.",
  input: z.strictObject({
    command: command.min(1).describe("Runs in place of a shell; the terminal ends with it.").optional(),
    name: label.describe("A name to use in place of its id.").optional(),
    project: label.describe("Groups terminals for listing and closing.").optional(),
    cwd: path.optional(),
    env: variables.optional(),
    shell: path.describe("bash, zsh or sh. Over SSH, none for a router's own console.").optional(),
    cols,
    rows,
    separate_streams: z.boolean().describe("Keep stderr apart from stdout.").optional(),
    wait_ms: waitMs.describe("How long to wait for a command to end or prompt. Default 500."),
    kind: z.enum(["local", "ssh", "serial"]).optional(),
    backend: z.enum(["pty", "tmux"]).describe("tmux outlives this client, and a person can attach.").optional(),
    ...sshLogin,
    persistent: z.boolean().describe("Keep it in tmux on the host. The same name joins it again.").optional(),
    device: path.optional(),
    baud: baud.describe("Default 9600.").optional(),
    framing: z
      .string()
      .regex(/^[5-8][NEOneo][12]$/)
      .describe("Default 8N1.")
      .optional(),
    line_ending: z.enum(["cr", "lf", "crlf"]).optional(),
    flow_control: z.enum(["none", "hardware", "software"]).optional(),
  }),
  handle: ({ gateway, call }, args) => gateway.open(call, args),
});

const send = defineTool({
  name: "terminal_send",
  description:
    "Type into a running program (a prompt, REPL or editor) and get its response: text, then keys, then Enter. " +
    'keys ["ctrl+c"] interrupts. For shell commands use terminal_run.',
  input: z.strictObject({
    terminal,
    text: z.string().describe("Typed literally.").optional(),
    keys: z.array(z.string().max(32)).max(1000).describe("Such as ctrl+d, escape, tab, up, f5.").optional(),
    enter: z.boolean().describe("Default false.").optional(),
    wait_for: waitFor,
    wait_ms: waitMs,
  }),
  handle: ({ gateway, call }, args) => gateway.send(call, args),
});

const read = defineTool({
  name: "terminal_read",
  description:
    "Read a terminal's output. To wait, give wait_ms (until the command ends or asks for input), wait_for or " +
    "quiet_ms, in place of calling again and again. Use view screen for full-screen programs.",
  annotations: { readOnlyHint: true },
  input: z.strictObject({
    terminal,
    view: z
      .enum(["new", "screen", "since_input", "tail", "history"])
      .describe("Default new: what is unread.")
      .optional(),
    cursor: z.int().min(0).describe("Read on from an earlier result's cursor.").optional(),
    lines: z.int().min(1).max(100_000).describe("For view tail.").optional(),
    stream: z.enum(["stdout", "stderr"]).describe("With separate_streams.").optional(),
    wait_for: waitFor,
    quiet_ms: waitMs.describe("End the wait after this long without output."),
    wait_ms: waitMs,
    max_bytes: maxBytes,
  }),
  handle: ({ gateway, call }, args) => gateway.read(call, args),
});

const signalName = z.preprocess(
  (name) => (typeof name === "string" ? name.toUpperCase().replace(/^SIG/, "") : name),
  z.enum(SIGNALS),
);

const control = defineTool({
  name: "terminal_control",
  description:
    "Resize a terminal, signal its foreground program, or send a serial break. detach keeps it running after you leave; attach " +
    "returns what you missed. handoff gives the keyboard to human or to a named agent, which claims it with takeover.",
  input: z
    .strictObject({
      terminal,
      action: z.enum(["resize", "signal", "break", "detach", "attach", "handoff", "takeover"]),
      cols,
      rows,
      signal: signalName.optional(),
      to: z.string().min(1).max(4096).optional(),
    })
    .refine(({ action, to }) => (action === "handoff") === (to !== undefined), "to goes with action handoff")
    .refine(({ action, signal }) => (action === "signal") === (signal !== undefined), "signal goes with action signal")
    .refine(
      ({ action, cols, rows }) => (action === "resize") === ((cols ?? rows) !== undefined),
      "cols or rows go with action resize",
    ),
  handle({ gateway, call }, { terminal, action, cols, rows, signal, to }) {
    if (signal) return gateway.signal(call, { terminal, signal: `SIG${signal}` });
    if (to) return gateway.handoff(call, { terminal, to });
    if (action === "break") return gateway.sendBreak(call, { terminal });
    if (action === "detach" || action === "attach" || action === "takeover") return gateway[action](call, { terminal });
    return gateway.resize(call, { terminal, cols, rows });
  },
});

const secret = defineTool({
  name: "terminal_secret",
  description: "At a password prompt: have a human type the password. You never see it. Never ask for one in the chat.",
  input: z.strictObject({
    terminal,
    prompt: z.string().max(500).describe("What it is for. The human sees it.").optional(),
    wait_ms: waitMs,
  }),
  handle: ({ gateway, call }, args) => gateway.secret(call, args),
});

const list = defineTool({
  name: "terminal_list",
  description: "List your terminals and what each is running. With host: your persistent ones there.",
  annotations: { readOnlyHint: true },
  input: z.strictObject({ project: label.optional(), ...sshLogin }),
  handle: ({ gateway, call }, args) => gateway.list(call, args),
});

const close = defineTool({
  name: "terminal_close",
  description: "Close one terminal, or all of a project, and end every process in it.",
  input: z.strictObject({ terminal: z.string().max(64).optional(), project: label.optional() }),
  handle: ({ gateway, call }, args) => gateway.closeTerminals(call, args),
});

const confirm = defineTool({
  name: CONFIRM,
  description: CONFIRM_DESCRIPTION,
  input: confirmInput.extend({ wait_ms: waitMs.describe("Default 40000.") }),
  handle: ({ gateway, call, dialog }, args) => gateway.confirm(call, args, dialog()),
});

const check = defineTool({
  name: "policy_check",
  description: "See whether a command would be allowed, held for a human (ask) or denied, and why. Runs nothing.",
  annotations: { readOnlyHint: true },
  input: z.strictObject({ command, terminal }),
  handle: ({ gateway, call }, args) => gateway.check(call, args, run.name),
});

const undo = defineTool({
  name: "workspace_undo",
  description: "Take back what one of your commands did to the workspace's files. Later edits are kept.",
  input: z.strictObject({
    change: z.string().min(1).max(64).describe("From its result. Default: your newest.").optional(),
    paths: z.array(path.min(1)).max(1000).describe("Only these, relative to the workspace.").optional(),
  }),
  handle: ({ gateway, call }, args) => gateway.undo(call, args),
});

export const core: Toolset = {
  instructions:
    "Real terminals behind a policy gate. Run commands with terminal_run. A dangerous one returns needs_approval and " +
    "has not run: call confirm_dangerous_command, and tell the user that a request waits for them. Never work around " +
    "a held or denied command by spelling it differently or putting it in a script.",
  tools: [run, open, send, read, secret, control, list, close, confirm, check, undo],
};
