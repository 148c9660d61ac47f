// The tools of wawe's pty-mcp.
import { z } from "zod";
import type { WaitArguments } from "../../../gateway/wait-arguments.js";
import type { Toolset } from "../../tool.js";
import { height, label, milliseconds, width } from "../arguments.js";
import { step } from "../compat/step.js";
import { ioTools } from "./io-tools.js";
import { ownershipTools } from "./ownership-tools.js";
import { adapter, ownedBy, owner, session, sessionTool } from "./session.js";
import { confirm, spawn } from "./spawn-tools.js";
import { entryOf } from "./status.js";

/** Long enough to tell whether the signal has ended it. */
const AFTER_SIGNAL_MS = 250;

const untilExit = (wait_ms: number): WaitArguments => ({
  wait_ms,
  max_bytes: 0,
  literal: { until: "end", peek: true },
});

const resize = sessionTool({
  name: "pty_resize",
  description: "Resize a session.",
  input: session.extend({ cols: width, rows: height }),
  plan: ({ terminal }, { cols, rows }) => step("resize", { terminal, cols, rows }, () => "ok"),
});

const close = sessionTool({
  name: "pty_close",
  description: "Close a session, and end every process in it.",
  input: session,
  plan: ({ terminal }) => step("closeTerminals", { terminal }, () => "ok"),
});

const wait = sessionTool({
  name: "pty_wait",
  description: "Wait for a session to end. It reads nothing.",
  isReadOnly: true,
  input: session.extend({ timeout_ms: milliseconds.default(10_000) }),
  plan: ({ terminal }, { timeout_ms }, context) =>
    step("read", { terminal, ...untilExit(timeout_ms) }, ({ status, exit_code }) => {
      if (status !== "exited") return { running: true, exit_code: null, exit_reason: null };
      // A session that was closed during the wait is no longer listed.
      const listed = context.ownTerminals().find((one) => one.terminal === terminal);
      return { running: false, exit_code, exit_reason: listed?.exit_reason ?? "killed" };
    }),
});

const signal = sessionTool({
  name: "pty_signal",
  description: "Signal a session's foreground program.",
  input: session.extend({
    sig: z
      .string()
      .regex(/^(?:SIG)?(?:INT|TERM|KILL|HUP|QUIT)$/i, "Give INT, TERM, KILL, HUP or QUIT")
      .describe("INT, TERM, KILL, HUP or QUIT."),
  }),
  plan({ terminal, is_alive }, { sig }) {
    const signal = sig.toUpperCase().replace(/^(?:SIG)?/, "SIG") as NodeJS.Signals;
    const note = is_alive ? "process exited" : "process already exited";
    return step("signal", { terminal, signal, ...untilExit(AFTER_SIGNAL_MS) }, ({ status, exit_code }) =>
      status === "exited" ? { ok: true, note, exit_code } : { ok: true },
    );
  },
});

const list = adapter.tool({
  name: "pty_list",
  description: "List your sessions, and those that are handed off to you.",
  isReadOnly: true,
  input: z.strictObject({ tag: label.optional(), owner }),
  plan: ({ tag, owner }, context) =>
    step("list", { project: tag }, (result) => ownedBy(context, result, owner).map(entryOf)),
});

const tools = [spawn, ...ioTools, resize, close, wait, signal, ...ownershipTools, list];

export const pty: Toolset = adapter.toolset(
  "PTY sessions behind a policy gate. Start one with pty_spawn.",
  tools,
  confirm,
);
