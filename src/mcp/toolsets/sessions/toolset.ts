// The tools of raychao-oao's pty-mcp.
import { z } from "zod";
import { joinMessages } from "../../../common/advice.js";
import { escapeRegExp } from "../../../common/text/escape-regexp.js";
import { INSPECTION, type Result } from "../../../gateway/result.js";
import type { SendArguments } from "../../../gateway/tools/plan-send.js";
import { isValidPattern, type WaitArguments } from "../../../gateway/wait-arguments.js";
import type { Toolset } from "../../tool.js";
import { MEGABYTE, terminalId, unconfined } from "../arguments.js";
import { asCommand, hintWithDroppedBytes, invalid, NO_NOTICE, peekAtPrompt, toMs } from "../compat/conversions.js";
import { type Shape, type Step, step } from "../compat/step.js";
import { classify } from "./activity.js";
import { createTools } from "./create-tools.js";
import { adapter, idOf, summaryOf } from "./session.js";

const SETTLE_MS = 300;
const SEND_MS = 5000;
const SEND_TAIL_LINES = 20;
/** Where only output shows it, a prompt must stay for a while to count as one. */
const INSPECT_MS = 600;

const KEYS = "ctrl+c ctrl+d ctrl+z ctrl+l ctrl+r enter tab escape up down left right".split(" ");

const session = z.strictObject({ session_id: terminalId });
const seconds = z.number().min(0).max(600);
const waitFor = z
  .string()
  .describe("A regex (RE2) for a line of unread output or a prompt. Your input's echo does not count.");

const isAlive = ({ status }: Result): boolean => status !== "exited";

/** How a call waits, and what it then returns. */
interface ReadMode {
  readonly wait: WaitArguments;
  shape(result: Result): object;
}

const settled = (until: "prompt" | "output", wait_ms: number, max_bytes?: number): ReadMode => ({
  wait: { wait_ms, quiet_ms: SETTLE_MS, max_bytes, literal: { until } },
  shape: (result) => ({
    output: result.output,
    cursor: result.cursor,
    is_alive: isAlive(result),
    is_complete: !result.timed_out,
    has_more: result.has_more || undefined,
  }),
});

const fromCursor = (cursor: number, max_bytes: number | undefined): ReadMode => ({
  wait: { max_bytes, literal: { until: "now", cursor } },
  shape: (result) => ({
    output: result.output,
    cursor: result.cursor,
    has_more: result.has_more === true,
    is_truncated: result.dropped_bytes !== undefined,
    is_alive: isAlive(result),
  }),
});

function matching(
  pattern: string,
  timeout: number,
  { max_bytes, ...literal }: { contextLines: number; lines: number; cursor?: number; max_bytes?: number },
): ReadMode {
  const isRegex = isValidPattern(pattern);
  const wait_for = [isRegex ? pattern : escapeRegExp(pattern)];
  return {
    wait: { wait_for, wait_ms: toMs(timeout), max_bytes, literal: { until: "end", ...literal } },
    shape(result) {
      const { matched, match_line, context, cursor, output, dropped_bytes } = result;
      const warning = isRegex ? undefined : "wait_for is not a valid regex, so it was matched as plain text";
      const common = { matched: matched !== undefined, cursor, is_alive: isAlive(result), warning };
      if (matched !== undefined) return { ...common, match_line, context, is_truncated: dropped_bytes !== undefined };
      const error = isAlive(result) ? `timeout after ${timeout}s` : "session terminated";
      const timed_out = isAlive(result) || undefined;
      return { ...common, is_truncated: false, timed_out, error, tail: output || undefined };
    },
  };
}

/** `ignored` names an argument that the original accepts and ignores. */
const stepOf = (
  method: "read" | "send",
  args: SendArguments,
  { wait, shape }: ReadMode,
  ignored?: string | false,
): Step =>
  step(method, { ...args, ...wait }, shape, {
    notice: (result) => joinMessages(hintWithDroppedBytes(result), ignored),
  });

const sendInput = adapter.tool({
  name: "send_input",
  description: "Type a line, and get the output once it settles. For a long command give wait_for.",
  input: session.extend({
    input: z.string(),
    raw: z.boolean().describe("Add no Enter.").default(false),
    timeout_ms: z
      .int()
      .min(0)
      .max(30_000, "It can be at most 30000. To wait longer, give wait_for")
      .describe("Default 5000.")
      .optional(),
    wait_for: waitFor.optional(),
    wait_for_timeout: seconds.describe("In seconds. Default 10.").optional(),
    unconfined,
  }),
  plan({ session_id: terminal, input, raw, unconfined, timeout_ms, wait_for, wait_for_timeout }, context) {
    const typing = { terminal, text: input, enter: !raw, ...asCommand(unconfined) };
    if (wait_for) {
      const timeout = wait_for_timeout || Math.max(10, (timeout_ms ?? 0) / 1000);
      const isIgnored = !!timeout_ms && timeout_ms !== toMs(timeout);
      const ignored = isIgnored && "timeout_ms did not count: with wait_for, wait_for_timeout sets the wait.";
      return stepOf("send", typing, matching(wait_for, timeout, { contextLines: 0, lines: SEND_TAIL_LINES }), ignored);
    }
    if (wait_for_timeout) throw invalid("wait_for_timeout goes with wait_for.", "Give wait_for, or use timeout_ms.");
    const { wait, shape } = settled("prompt", timeout_ms || SEND_MS);
    const cursors = ({ cursor = 0 }: Result): object => ({
      cursor_start: Math.min(cursor, context.details(terminal).streams.lastInput),
      cursor_end: cursor,
    });
    return stepOf("send", typing, { wait, shape: (result) => ({ ...shape(result), ...cursors(result) }) });
  },
});

const readOutput = adapter.tool({
  name: "read_output",
  description: "Read unread output once it settles, wait for a pattern, or page on from a cursor.",
  isReadOnly: true,
  input: session.extend({
    timeout: seconds.describe("In seconds. Default 5.").optional(),
    wait_for: waitFor.optional(),
    context_lines: z.int().min(0).max(50).describe("Lines around the match.").default(0),
    tail_lines: z.int().min(0).max(100).describe("Last lines to return if nothing matches.").default(0),
    since_cursor: z.int().min(0).describe("Read from here, and consume nothing.").optional(),
    max_bytes: z.int().min(0).max(MEGABYTE).optional(),
  }),
  plan({ session_id: terminal, wait_for, context_lines: contextLines, tail_lines: lines, ...args }) {
    const { since_cursor: cursor } = args;
    const timeout = args.timeout || 5;
    const max_bytes = args.max_bytes || undefined;
    if (wait_for)
      return stepOf("read", { terminal }, matching(wait_for, timeout, { contextLines, lines, cursor, max_bytes }));
    if (contextLines || lines)
      throw invalid("context_lines and tail_lines go with wait_for.", "Give wait_for, or leave them out.");
    if (cursor === undefined) return stepOf("read", { terminal }, settled("output", toMs(timeout), max_bytes));
    const ignored = !!args.timeout && "timeout did not count: since_cursor waits only with wait_for.";
    return stepOf("read", { terminal }, fromCursor(cursor, max_bytes), ignored);
  },
});

const sendControl = adapter.tool({
  name: "send_control",
  description: "Press a key, and get the output once it settles.",
  input: session.extend({
    key: z.preprocess((key) => (typeof key === "string" ? key.toLowerCase() : key), z.enum(KEYS)),
  }),
  plan: ({ session_id: terminal, key }) => stepOf("send", { terminal, keys: [key] }, settled("prompt", SEND_MS)),
});

const sendSecret = adapter.tool({
  name: "send_secret",
  description: "At a password prompt: have a human type the password. You never see it. Never ask for one in the chat.",
  input: session.extend({ prompt: z.string().max(500).describe("What it is for. The human sees it.").optional() }),
  plan({ session_id: terminal, prompt }) {
    const afterwards = peekAtPrompt(SEND_MS);
    const shape: Shape = ({ secret_typed }) => ({ success: secret_typed === true });
    return step("secret", { terminal, prompt, literal: afterwards.literal }, shape, { afterwards });
  },
});

const getState = adapter.tool({
  name: "get_session_state",
  description:
    "See whether a session is at a prompt, asks for a password or a yes, pages or runs. It consumes nothing.",
  isReadOnly: true,
  input: session,
  plan({ session_id: terminal }, context) {
    const shape: Shape = (result) => {
      const details = context.details(terminal);
      const { activity, prompt = "" } = classify(result);
      return {
        session_id: idOf(details),
        ...summaryOf(details),
        cursor: details.streams.stdout.end,
        state: activity,
        awaiting_secret: activity === "password_prompt",
        last_prompt: prompt,
      };
    };
    return step("inspect", { terminal, wait_ms: INSPECT_MS }, shape, {
      afterwards: peekAtPrompt(INSPECT_MS),
      stopped: (result) => (result[INSPECTION] ? classify(result) : {}),
    });
  },
});

const detach = adapter.tool({
  name: "detach_session",
  description: "Keep a session running after this client leaves.",
  input: session,
  plan: ({ session_id: terminal }) => step("detach", { terminal }, () => ({ success: true }), NO_NOTICE),
});

const close = adapter.tool({
  name: "close_session",
  description: "Close a session, and end what runs in it.",
  input: session,
  plan: ({ session_id: terminal }) => step("closeTerminals", { terminal }, () => ({ success: true })),
});

const tools = [...createTools, sendInput, readOutput, sendControl, sendSecret, getState, detach, close];

export const sessions: Toolset = adapter.toolset("Local, SSH and serial sessions behind a policy gate.", tools);
