// The tools of wawe's pty-mcp.
import { z } from "zod";
import type { Toolset } from "../../tool.js";
import { height, label, milliseconds, width } from "../arguments.js";
import { HELD_CALLS, Step } from "../compat/adapter.js";
import { ioTools } from "./io-tools.js";
import { ownershipTools } from "./ownership-tools.js";
import { adapter, ownedBy, owner, session, sessionOf } from "./session.js";
import { confirm, spawn } from "./spawn-tools.js";
import { entryOf } from "./status.js";

/** Long enough to tell whether the signal has ended it. */
const AFTER_SIGNAL = { wait_ms: 250, max_bytes: 0, literal: { until: "end", peek: true } } as const;

const resize = adapter.tool({
  name: "pty_resize",
  description: "Resize a session.",
  input: session.extend({ cols: width, rows: height }),
  plan(context, { cols, rows, ...args }) {
    const { terminal } = sessionOf(context, args);
    return new Step({ act: (call) => context.gateway.resize(call, { terminal, cols, rows }), shape: () => "ok" });
  },
});

const close = adapter.tool({
  name: "pty_close",
  description: "Close a session, and end every process in it.",
  input: session,
  plan(context, args) {
    const { terminal } = sessionOf(context, args);
    return new Step({ act: (call) => context.gateway.closeTerminals(call, { terminal }), shape: () => "ok" });
  },
});

const wait = adapter.tool({
  name: "pty_wait",
  description: "Wait for a session to end. It reads nothing.",
  isReadOnly: true,
  input: session.extend({ timeout_ms: milliseconds.default(10_000) }),
  plan(context, args) {
    const { terminal } = sessionOf(context, args);
    const until = { wait_ms: args.timeout_ms, max_bytes: 0, literal: { until: "end", peek: true } } as const;
    return new Step({
      act: (call) => context.gateway.read(call, { terminal, ...until }),
      afterwards: until,
      shape({ status, exit_code }) {
        if (status !== "exited") return { running: true, exit_code: null, exit_reason: null };
        const kept = context.gateway.detailsOfAll(context.call).find((one) => one.terminal === terminal);
        // One that was closed during the wait is listed no more.
        return { running: false, exit_code, exit_reason: kept?.exit_reason ?? "killed" };
      },
    });
  },
});

const signal = adapter.tool({
  name: "pty_signal",
  description: "Signal a session's foreground program.",
  input: session.extend({
    sig: z
      .string()
      .regex(/^(?:SIG)?(?:INT|TERM|KILL|HUP|QUIT)$/i, "Give INT, TERM, KILL, HUP or QUIT")
      .describe("INT, TERM, KILL, HUP or QUIT."),
  }),
  plan(context, args) {
    const { terminal, is_alive } = sessionOf(context, args);
    const name = args.sig.toUpperCase().replace(/^(?:SIG)?/, "SIG") as NodeJS.Signals;
    const note = is_alive ? "process exited" : "process already exited";
    return new Step({
      act: (call) => context.gateway.signal(call, { terminal, signal: name, ...AFTER_SIGNAL }),
      afterwards: AFTER_SIGNAL,
      shape: ({ status, exit_code }) => (status === "exited" ? { ok: true, note, exit_code } : { ok: true }),
    });
  },
});

const list = adapter.tool({
  name: "pty_list",
  description: "List your sessions, and those that are handed off to you.",
  isReadOnly: true,
  input: z.strictObject({ tag: label.optional(), owner }),
  plan: (context, { tag, owner }) =>
    new Step({
      act: (call) => context.gateway.list(call, { project: tag }),
      shape: (result) => ownedBy(context, result, owner).map(entryOf),
    }),
});

export const pty: Toolset = {
  instructions: `PTY sessions behind a policy gate. Start one with pty_spawn. ${HELD_CALLS}`,
  tools: [spawn, ...ioTools, resize, close, wait, signal, ...ownershipTools, list, confirm],
};
