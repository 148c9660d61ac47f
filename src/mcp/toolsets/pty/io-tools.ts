// The tools of the pty toolset that read and type.
import { z } from "zod";
import { escapeRegExp } from "../../../common/text/escape-regexp.js";
import type { TerminalDetails } from "../../../gateway/registry/terminal-details.js";
import type { Result } from "../../../gateway/result.js";
import type { WaitArguments } from "../../../gateway/wait-arguments.js";
import type { Tool } from "../../tool.js";
import { MEGABYTE, milliseconds, unconfined } from "../arguments.js";
import { asCommand, peekAtPrompt, REPORTING_DROPS } from "../compat/conversions.js";
import { type Shape, type Step, step } from "../compat/step.js";
import { DEFAULT_READ_MS, session, sessionTool } from "./session.js";

type Stream = "pty" | "stdout" | "stderr";

/** An echo and the response come a moment apart, and one read should have both. */
const GATHER_MS = 50;

const reading = session.extend({ max_chars: z.int().min(1).max(MEGABYTE).default(8000) });
const format = z.enum(["text", "json"]).default("text");
const matching = reading.extend({
  regex: z.boolean().describe("RE2 syntax. Otherwise a substring.").default(false),
  timeout_ms: milliseconds.default(10_000),
});
const patterns = z.array(z.string()).min(1).max(32);
const data = z.string().describe("Typed as it is: end a line with \\n.");

const coreStream = (stream: Stream): "stdout" | "stderr" | undefined => (stream === "pty" ? undefined : stream);

const chunkOf = ({ cursor, output }: Result, stream: Stream): object => ({
  chunk_id: cursor,
  stream,
  text: output,
  timestamp: Date.now() / 1000,
});

const readStep = ({ terminal }: TerminalDetails, wait: WaitArguments, shape: Shape): Step =>
  step("read", { terminal, ...wait }, shape, REPORTING_DROPS);

const formatted = (wanted: z.output<typeof format>, stream: Stream): Shape =>
  wanted === "json" ? (result) => chunkOf(result, stream) : ({ output = "" }) => output;

const readTool = (name: string, stream: Stream, description: string): Tool =>
  sessionTool({
    name,
    description,
    isReadOnly: true,
    input: reading.extend({ timeout_ms: milliseconds.describe(`Default ${DEFAULT_READ_MS}.`).optional(), format }),
    plan(session, { timeout_ms, max_chars: max_bytes, format }) {
      const wait_ms = timeout_ms ?? session.options.read_wait_ms ?? DEFAULT_READ_MS;
      const literal = { until: "output", stream: coreStream(stream) } as const;
      return readStep(session, { wait_ms, quiet_ms: GATHER_MS, max_bytes, literal }, formatted(format, stream));
    },
  });

const readAt = sessionTool({
  name: "pty_read_at",
  description: "Read from a byte offset, and consume nothing.",
  isReadOnly: true,
  input: reading.extend({
    offset: z.int().min(0).default(0),
    stream: z.enum(["pty", "stdout", "stderr"]).default("pty"),
  }),
  plan(session, { offset, stream, max_chars: max_bytes }) {
    const literal = { until: "now", cursor: offset, stream: coreStream(stream) } as const;
    return readStep(session, { max_bytes, literal }, (result) => ({
      truncated: result.dropped_bytes !== undefined,
      next_offset: result.cursor,
      ...chunkOf(result, stream),
    }));
  },
});

const readQuiescent = sessionTool({
  name: "pty_read_quiescent",
  description: "Wait for output, and read once it has stopped for quiescence_ms.",
  isReadOnly: true,
  input: reading.extend({ quiescence_ms: milliseconds.default(300), timeout_ms: milliseconds.default(10_000), format }),
  plan: (session, { quiescence_ms: quiet_ms, timeout_ms: wait_ms, max_chars: max_bytes, format }) =>
    readStep(session, { quiet_ms, wait_ms, max_bytes, literal: { until: "quiet" } }, formatted(format, "pty")),
});

const waitFor = (
  wanted: readonly string[],
  { regex, timeout_ms, max_chars }: z.output<typeof matching>,
): WaitArguments => ({
  wait_for: regex ? wanted : wanted.map(escapeRegExp),
  wait_ms: timeout_ms,
  max_bytes: max_chars,
  literal: { until: "end" },
});

const matchOf = ({ matched, output, cursor }: Result): object => ({
  matched: matched !== undefined,
  text: output,
  chunk_id: cursor,
  stream: "pty",
});

const matchAmong =
  (wanted: readonly string[]) =>
  (result: Result): object => ({ ...matchOf(result), pattern: wanted[result.pattern_index ?? -1] ?? null });

const readUntil = sessionTool({
  name: "pty_read_until",
  description: "Read until a pattern appears in output or a prompt. The echo of your input does not count.",
  isReadOnly: true,
  input: matching.extend({ pattern: z.string() }),
  plan: (session, args) => readStep(session, waitFor([args.pattern], args), matchOf),
});

const readUntilAny = sessionTool({
  name: "pty_read_until_any",
  description: "As pty_read_until, for the first of several patterns.",
  isReadOnly: true,
  input: matching.extend({ patterns }),
  plan: (session, args) => readStep(session, waitFor(args.patterns, args), matchAmong(args.patterns)),
});

const write = sessionTool({
  name: "pty_write",
  description: "Type into a session. No Enter is added.",
  input: session.extend({ data, unconfined }),
  plan: ({ terminal }, { data, unconfined }) =>
    step("send", { terminal, text: data, ...asCommand(unconfined), ...peekAtPrompt(0) }, () => "ok"),
});

const prompt = sessionTool({
  name: "pty_prompt",
  description: "Type into a session, then read until one of the patterns appears.",
  input: matching.extend({ data, patterns, unconfined }),
  plan(session, args) {
    const { data: text, patterns, unconfined } = args;
    const [wait, shape] = [waitFor(patterns, args), matchAmong(patterns)];
    if (text === "" && !unconfined) return readStep(session, wait, shape);
    return step(
      "send",
      { terminal: session.terminal, text, ...asCommand(unconfined), ...wait },
      shape,
      REPORTING_DROPS,
    );
  },
});

export const ioTools: readonly Tool[] = [
  readTool("pty_read", "pty", "Read and consume a session's unread output. Empty if none comes in time."),
  readTool("pty_read_stdout", "stdout", "As pty_read, for stdout of a session with separate_streams."),
  readTool("pty_read_stderr", "stderr", "As pty_read, for stderr of a session with separate_streams."),
  readAt,
  readUntil,
  readUntilAny,
  readQuiescent,
  write,
  prompt,
];
