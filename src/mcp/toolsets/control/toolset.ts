// The tools of wehnsdaefflae's terminal-control-mcp.
import { z } from "zod";
import { GateError } from "../../../common/errors.js";
import { ellipsize } from "../../../common/text/format.js";
import type { Result } from "../../../gateway/result.js";
import type { WaitArguments } from "../../../gateway/wait-arguments.js";
import type { Toolset } from "../../tool.js";
import { path, terminalId, unconfined, variables } from "../arguments.js";
import { Adapter } from "../compat/adapter.js";
import { asCommand, epochSeconds, NO_NOTICE, PLAIN_SHELL, REPORTING_DROPS, toMs } from "../compat/conversions.js";
import { type Shape, step } from "../compat/step.js";

const DEFAULT_TAIL_LINES = 20;
const MAX_CONTENT_BYTES = 256 * 1024;
const MAX_QUOTED_CHARS = 1000;
/** One key, as a model writes it when it escapes once too often. */
const SPELLED_KEY = /^\\(?:x|u00)(?<code>[01][\da-f]|7f)(?<rest>(?<=1b)(?:\[[\d;]*[A-Z~]|O[A-Z]))?$/i;
const CURSOR_KEYS = new Map(Object.entries({ A: "up", B: "down", C: "right", D: "left", H: "home", F: "end" }));

const SETTLED_SCREEN: WaitArguments = { wait_ms: 1000, quiet_ms: 300, literal: { until: "prompt", view: "screen" } };

/** What each tool's result has when it fails, beside `success`. */
function failedFields(tool: string, error: string): object {
  if (tool === "list_terminal_sessions") return { sessions: [], total_sessions: 0, error };
  if (tool === "exit_terminal") return { message: error };
  const common = { screen_content: null, timestamp: new Date().toISOString(), error };
  if (tool === "send_input") return { ...common, message: error, process_running: null };
  if (tool === "await_output") return { ...common, match_text: null, elapsed_time: 0 };
  return tool === "open_terminal" ? { ...common, web_url: null } : { ...common, process_running: false };
}

const adapter = new Adapter({
  vocabulary: {
    open: "open_terminal",
    send: "send_input",
    read: "get_screen_content",
    list: "list_terminal_sessions",
    close: "exit_terminal",
    runAgainWith: "type the command at a shell's prompt, with send_input and",
    cwd: "working_directory",
  },
  nestedIn: "request",
  hasSuccess: true,
  failure({ code, message = "" }, tool, { session_id = null, shell }) {
    const isUnknown = code === "not_found" && session_id !== null;
    const fields = failedFields(tool, isUnknown ? "Session not found" : message);
    return { value: { success: false, session_id, shell, ...fields }, isError: !isUnknown };
  },
});

const session = z.strictObject({ session_id: terminalId });

const screenOf = ({ terminal, output }: Result): object => ({
  success: true,
  session_id: terminal,
  screen_content: output ?? null,
  timestamp: new Date().toISOString(),
  error: null,
});

const withRunning = (result: Result): object => ({ ...screenOf(result), process_running: result.status !== "exited" });

/** An arrow key is sent by name, since its bytes depend on the program's mode. */
function inputOf(given: string): { text: string } | { keys: string[] } {
  const { code, rest = "" } = SPELLED_KEY.exec(given)?.groups ?? {};
  const text = code ? String.fromCharCode(Number.parseInt(code, 16)) + rest : given;
  const key = text.startsWith("\x1b[") && text.length === 3 ? CURSOR_KEYS.get(text.charAt(2)) : undefined;
  return key ? { keys: [key] } : { text };
}

const open = adapter.tool({
  name: "open_terminal",
  description: "Open a terminal, and get its session_id and first screen.",
  input: z.strictObject({
    shell: path.describe("Default bash.").optional(),
    working_directory: path.optional(),
    environment: variables.optional(),
  }),
  plan({ shell, working_directory: cwd, environment: env }, context) {
    const program = shell === undefined || PLAIN_SHELL.test(shell) ? { shell } : { command: shell };
    const shape: Shape = (result) => {
      const { status, exit_code, output, terminal = "" } = result;
      const { options, url = null } = context.details(terminal);
      if (status !== "exited") return { ...screenOf(result), shell: options.command, web_url: url };
      const what = `The shell ended at once, with code ${exit_code}: "${output}".`;
      throw new GateError("unavailable", { what, next: "Set shell to one that is installed, such as bash." });
    };
    const open = { ...program, cwd, env, shows: SETTLED_SCREEN };
    return step("open", open, shape, { ...NO_NOTICE, afterwards: SETTLED_SCREEN });
  },
});

const list = adapter.tool({
  name: "list_terminal_sessions",
  description: "List your terminals.",
  isReadOnly: true,
  input: z.strictObject({}),
  plan(_args, context) {
    const shape = (): object => {
      const sessions = context.ownTerminals().map((details) => ({
        session_id: details.terminal,
        command: details.options.command ?? null,
        state: details.is_alive ? "active" : "terminated",
        created_at: epochSeconds(details.created_at),
        last_activity: epochSeconds(details.last_used_at),
        web_url: details.url ?? null,
      }));
      return { success: true, sessions, total_sessions: sessions.length };
    };
    return step("list", {}, shape, NO_NOTICE);
  },
});

const sendInput = adapter.tool({
  name: "send_input",
  description: "Type into a terminal, and get its screen. No Enter is added: end a command with \\n. \\x03 is Ctrl+C.",
  input: session.extend({ input_text: z.string(), unconfined }),
  plan: ({ session_id: terminal, input_text, unconfined }, { client }) =>
    step("send", { terminal, ...inputOf(input_text), ...asCommand(unconfined), ...SETTLED_SCREEN }, (result) => ({
      ...withRunning(result),
      message: `Input sent successfully: '${ellipsize(client.mask(input_text), MAX_QUOTED_CHARS)}'`,
    })),
});

const getScreen = adapter.tool({
  name: "get_screen_content",
  description: "Read a terminal: its screen, all since your last input, its history, or its last lines.",
  isReadOnly: true,
  input: session.extend({
    content_mode: z.enum(["screen", "since_input", "history", "tail"]).default("screen"),
    line_count: z
      .int()
      .min(1)
      .max(100_000)
      .describe(`Keeps the last lines. Default for tail: ${DEFAULT_TAIL_LINES}.`)
      .optional(),
  }),
  plan({ session_id: terminal, content_mode: view, line_count }) {
    const lines = line_count ?? (view === "tail" ? DEFAULT_TAIL_LINES : undefined);
    const literal = { until: "now", view, lines } as const;
    return step("read", { terminal, max_bytes: MAX_CONTENT_BYTES, literal }, withRunning, REPORTING_DROPS);
  },
});

const awaitOutput = adapter.tool({
  name: "await_output",
  description: "Wait until a regex (RE2) matches. Text that is already on the screen counts.",
  isReadOnly: true,
  input: session.extend({
    pattern: z.string(),
    timeout: z.number().min(0).max(3600).describe("In seconds.").default(10),
  }),
  plan({ session_id: terminal, pattern, timeout }) {
    const wait = { wait_for: [pattern], wait_ms: toMs(timeout), literal: { until: "end", view: "screen" } } as const;
    const startedAt = performance.now();
    return step("read", { terminal, ...wait }, (result) => ({
      ...screenOf(result),
      match_text: result.matched ?? null,
      elapsed_time: Math.ceil(performance.now() - startedAt) / 1000,
    }));
  },
});

const exit = adapter.tool({
  name: "exit_terminal",
  description: "Close a terminal, and end every process in it.",
  input: session,
  plan: ({ session_id }) =>
    step("closeTerminals", { terminal: session_id }, () => ({
      success: true,
      session_id,
      message: "Session destroyed",
    })),
});

const tools = [open, list, sendInput, getScreen, awaitOutput, exit];

export const control: Toolset = adapter.toolset(
  "Real terminals behind a policy gate. Start with open_terminal.",
  tools,
);
