// How the pty toolset describes a session.
import type { TerminalDetails } from "../../../gateway/registry/terminal-details.js";
import { MEGABYTE } from "../arguments.js";
import { epochSeconds } from "../compat/conversions.js";

const EMPTY = { start: 0, end: 0 };

export function entryOf(details: TerminalDetails): object {
  const { pid = null, options, streams } = details;
  const { stdout, stderr = EMPTY } = streams;
  return {
    session_id: details.terminal,
    pid,
    pgid: pid,
    running: details.is_alive,
    exit_code: details.exit_code ?? null,
    command: options.command ?? details.last_command ?? null,
    cwd: details.cwd() ?? null,
    cols: details.cols,
    rows: details.rows,
    tag: details.project ?? null,
    owner: options.label ?? null,
    created_at: epochSeconds(details.created_at),
    last_active: epochSeconds(details.last_used_at),
    buffer_bytes: stdout.end - stdout.start + stderr.end - stderr.start,
    bytes_read: stdout.end + stderr.end,
    bytes_written: details.typed_bytes,
  };
}

export function statusOf(details: TerminalDetails): object {
  const { options, streams } = details;
  const [stdout, stderr] = streams.stderr ? [streams.stdout, streams.stderr] : [EMPTY, EMPTY];
  return {
    ...entryOf(details),
    exit_reason: details.exit_reason ?? null,
    separate_streams: streams.stderr !== undefined,
    truncated: streams.stdout.start > 0 || stderr.start > 0,
    max_output_bytes: options.buffer_bytes ?? MEGABYTE,
    max_runtime_sec: (options.max_run_ms ?? 0) / 1000,
    rate_limit_bps: 0,
    input_rate_bps: 0,
    rate_dropped: 0,
    input_dropped: 0,
    stdout_buffer_bytes: stdout.end - stdout.start,
    stderr_buffer_bytes: stderr.end - stderr.start,
    buf_start_offset: streams.stdout.start,
    buf_total_offset: streams.stdout.end,
    stdout_start_offset: stdout.start,
    stdout_total_offset: stdout.end,
    stderr_start_offset: stderr.start,
    stderr_total_offset: stderr.end,
  };
}

export const ownershipOf = ({ terminal, options, detached }: TerminalDetails): object => ({
  ok: true,
  session_id: terminal,
  owner: options.label ?? null,
  attached: !detached,
});
