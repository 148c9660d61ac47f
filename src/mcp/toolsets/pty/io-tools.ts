// The tools of the pty toolset that read and type.
import { z } from "zod";
import { escapeRegExp } from "../../../common/text/escape-regexp.js";
import type { Result } from "../../../gateway/result.js";
import type { WaitArguments } from "../../../gateway/wait-arguments.js";
import type { Tool, ToolContext } from "../../tool.js";
import { MEGABYTE, milliseconds, unconfined } from "../arguments.js";
import { Step, type Value } from "../compat/adapter.js";
import { asCommand, hintWithDroppedBytes, peekAtPrompt } from "../compat/conversions.js";
import { adapter, DEFAULT_READ_MS, session, sessionOf } from "./session.js";

type Stream = "pty" | "stdout" | "stderr";

/** An echo and its answer come a moment apart, and one read should have both. */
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

function readStep(
  { gateway }: ToolContext,
  terminal: string,
  wait: WaitArguments,
  shape: (result: Result) => Value,
): Step {
  return new Step({
    act: (call) => gateway.read(call, { terminal, ...wait }),
    afterwards: wait,
    shape,
    notice: hintWithDroppedBytes,
  });
}

const formatted =
  (wanted: z.output<typeof format>, stream: Stream) =>
  (result: Result): Value =>
    wanted === "json" ? chunkOf(result, stream) : (result.output ?? "");

function readOf(name: string, stream: Stream, description: string): Tool {
  return adapter.tool({
    name,
    description,
    isReadOnly: true,
    input: reading.extend({ timeout_ms: milliseconds.describe(`Default ${DEFAULT_READ_MS}.`).optional(), format }),
    plan(context, args) {
      const { terminal, options: traits } = sessionOf(context, args);
      const wait_ms = args.timeout_ms ?? traits.read_wait_ms ?? DEFAULT_READ_MS;
      const literal = { until: "output", stream: coreStream(stream) } as const;
      const wait = { wait_ms, quiet_ms: GATHER_MS, max_bytes: args.max_chars, literal };
      return readStep(context, terminal, wait, formatted(args.format, stream));
    },
  });
}

const readAt = adapter.tool({
  name: "pty_read_at",
  description: "Read from a byte offset, and consume nothing.",
  isReadOnly: true,
  input: reading.extend({
    offset: z.int().min(0).default(0),
    stream: z.enum(["pty", "stdout", "stderr"]).default("pty"),
  }),
  plan(context, { offset, stream, max_chars, ...args }) {
    const wait = {
      max_bytes: max_chars,
      literal: { until: "now", cursor: offset, stream: coreStream(stream) },
    } as const;
    return readStep(context, sessionOf(context, args).terminal, wait, (result) => ({
      truncated: result.dropped_bytes !== undefined,
      next_offset: result.cursor,
      ...chunkOf(result, stream),
    }));
  },
});

const readQuiescent = adapter.tool({
  name: "pty_read_quiescent",
  description: "Wait for output, and read once it has stopped for quiescence_ms.",
  isReadOnly: true,
  input: reading.extend({ quiescence_ms: milliseconds.default(300), timeout_ms: milliseconds.default(10_000), format }),
  plan(context, args) {
    const { quiescence_ms: quiet_ms, timeout_ms: wait_ms, max_chars: max_bytes } = args;
    const wait = { quiet_ms, wait_ms, max_bytes, literal: { until: "quiet" } } as const;
    return readStep(context, sessionOf(context, args).terminal, wait, formatted(args.format, "pty"));
  },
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

const readUntil = adapter.tool({
  name: "pty_read_until",
  description: "Read until a pattern appears in output or a prompt. The echo of your input does not count.",
  isReadOnly: true,
  input: matching.extend({ pattern: z.string() }),
  plan: (context, args) => readStep(context, sessionOf(context, args).terminal, waitFor([args.pattern], args), matchOf),
});

const readUntilAny = adapter.tool({
  name: "pty_read_until_any",
  description: "As pty_read_until, for the first of several patterns.",
  isReadOnly: true,
  input: matching.extend({ patterns }),
  plan: (context, args) =>
    readStep(context, sessionOf(context, args).terminal, waitFor(args.patterns, args), matchAmong(args.patterns)),
});

const write = adapter.tool({
  name: "pty_write",
  description: "Type into a session. No Enter is added.",
  input: session.extend({ data, unconfined }),
  plan(context, args) {
    const { terminal } = sessionOf(context, args);
    return new Step({
      act: (call) =>
        context.gateway.send(call, { terminal, text: args.data, ...asCommand(args.unconfined), ...peekAtPrompt(0) }),
      afterwards: peekAtPrompt(0),
      shape: () => "ok",
    });
  },
});

const prompt = adapter.tool({
  name: "pty_prompt",
  description: "Type into a session, then read until one of the patterns appears.",
  input: matching.extend({ data, patterns, unconfined }),
  plan(context, args) {
    const { gateway } = context;
    const { terminal } = sessionOf(context, args);
    const wait = waitFor(args.patterns, args);
    return new Step({
      act: (call) =>
        args.data === "" && !args.unconfined
          ? gateway.read(call, { terminal, ...wait })
          : gateway.send(call, { terminal, text: args.data, ...asCommand(args.unconfined), ...wait }),
      afterwards: wait,
      shape: matchAmong(args.patterns),
      notice: hintWithDroppedBytes,
    });
  },
});

export const ioTools: readonly Tool[] = [
  readOf("pty_read", "pty", "Read and consume a session's unread output. Empty if none comes in time."),
  readOf("pty_read_stdout", "stdout", "As pty_read, for stdout of a session with separate_streams."),
  readOf("pty_read_stderr", "stderr", "As pty_read, for stderr of a session with separate_streams."),
  readAt,
  readUntil,
  readUntilAny,
  readQuiescent,
  write,
  prompt,
];
