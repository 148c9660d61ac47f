// The tools of wawe's pty-mcp.
import { z } from "zod";
import type { Details } from "../../gateway/details.js";
import type { OpenArguments } from "../../gateway/open-arguments.js";
import type { Call } from "../../gateway/plan.js";
import { type Result, sentences } from "../../gateway/result.js";
import { confirmInput, HELD_CALLS, Step } from "../adapter/adapter.js";
import { AFTER_OPENING, invalid, noNotice, PLAIN_SHELL, toMs } from "../adapter/translation.js";
import type { Tool, ToolContext, Toolset } from "../tool.js";
import {
  agentsWords,
  command,
  height,
  label,
  MEGABYTE,
  milliseconds,
  onlyZero,
  path,
  variables,
  width,
} from "./arguments.js";
import { adapter, DEFAULT_READ_MS, ownedBy, owner, session, sessionOf } from "./pty-common.js";
import { readingTools } from "./pty-reading.js";
import { entryOf, holdingOf, statusOf } from "./pty-shapes.js";

const MAX_RUN_SECONDS = 2_000_000;
/** Long enough to tell whether the signal has ended it. */
const AFTER_SIGNAL = { wait_ms: 250, max_bytes: 0, literal: { until: "end", peek: true } } as const;

const scope = z.enum(["read-only", "read-write", "control", "admin"]).describe("read-only refuses input.").optional();
const noRate = onlyZero("The policy's limits.calls_per_minute bounds a client.");

const opening = z.strictObject({
  command: command.min(1),
  cwd: path.optional(),
  env: variables.optional(),
  owner,
  scope,
});

const openArgumentsOf = ({ command, cwd, env, owner, scope }: z.output<typeof opening>): OpenArguments => ({
  command,
  cwd,
  env,
  label: owner,
  read_only: scope === "read-only" || undefined,
});

const spawn = adapter.tool({
  name: "pty_spawn",
  description: "Start a command on a PTY and get its session id.",
  input: opening.extend({
    cols: width.describe("Default 120.").optional(),
    rows: height.describe("Default 30.").optional(),
    separate_streams: z.boolean().optional(),
    backend: z.enum(["subprocess", "tmux"]).describe("tmux outlives this client.").optional(),
    tag: label.optional(),
    dangerous_confirm_token: z.string().max(200).describe("From confirm_dangerous_command.").optional(),
    dangerous_confirmed: z.boolean().describe("Approves nothing.").optional(),
    dangerous_justification: agentsWords.describe("Shown to the human, if one is asked.").optional(),
    max_output_bytes: z
      .int()
      .min(1)
      .max(MEGABYTE, "It can only be lowered from 1048576. Send more to a file")
      .optional(),
    spawn_timeout_sec: z.number().min(0).max(MAX_RUN_SECONDS).describe("Total run time. 0: no limit.").optional(),
    read_timeout_ms: milliseconds.describe(`The default of its reads. Default ${DEFAULT_READ_MS}.`).optional(),
    rate_limit_bps: noRate,
    input_rate_bps: noRate,
  }),
  plan: ({ gateway }, args) =>
    new Step({
      act: (call) =>
        gateway.open(call, {
          ...openArgumentsOf(args),
          // A driven shell keeps the stderr of what is typed at it on the terminal.
          command:
            args.separate_streams && PLAIN_SHELL.test(args.command) ? `exec ${args.command.trim()}` : args.command,
          cols: args.cols,
          rows: args.rows,
          separate_streams: args.separate_streams,
          backend: args.backend === "tmux" ? "tmux" : undefined,
          project: args.tag,
          token: args.dangerous_confirm_token || undefined,
          justification: sentences(
            args.dangerous_justification,
            args.dangerous_confirmed && "(dangerous_confirmed: true)",
          ),
          buffer_bytes: args.max_output_bytes,
          max_run_ms: args.spawn_timeout_sec ? Math.max(1, toMs(args.spawn_timeout_sec)) : undefined,
          read_wait_ms: args.read_timeout_ms,
        }),
      afterwards: AFTER_OPENING,
      shape: ({ terminal = "" }) => terminal,
      notice: noNotice,
    }),
});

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

/** A tool that takes only a session, and answers with what is known of it afterwards. */
function aboutSession(
  about: { name: string; description: string; isReadOnly?: boolean },
  act: (context: ToolContext, call: Call, terminal: string) => Promise<Result>,
  shape: (details: Details) => object,
): Tool {
  return adapter.tool({
    ...about,
    input: session,
    plan(context, args) {
      const { terminal } = sessionOf(context, args);
      return new Step({
        act: (call) => act(context, call, terminal),
        shape: () => shape(context.gateway.details(context.call, terminal)),
        notice: noNotice,
      });
    },
  });
}

const attaching = ({ gateway }: ToolContext, call: Call, terminal: string): Promise<Result> =>
  gateway.attach(call, { terminal, peek: true });

const status = aboutSession(
  { name: "pty_status", description: "A session's state, limits and offsets.", isReadOnly: true },
  ({ gateway }, call) => gateway.list(call, {}),
  statusOf,
);
const detach = aboutSession(
  { name: "pty_detach", description: "Keep a session running after this client leaves." },
  ({ gateway }, call, terminal) => gateway.detach(call, { terminal }),
  holdingOf,
);
const attach = aboutSession(
  { name: "pty_attach", description: "Take back a detached session. What you missed is still unread." },
  attaching,
  holdingOf,
);
const resume = aboutSession(
  { name: "pty_resume", description: "As pty_attach, with the status." },
  attaching,
  (details) => ({
    ...statusOf(details),
    ...holdingOf(details),
  }),
);

const handoff = adapter.tool({
  name: "pty_handoff",
  description: "Give a session's keyboard to human, or to a named agent, which claims it with pty_takeover.",
  input: session.extend({ to: z.string().min(1).max(4096) }),
  plan(context, { to, ...args }) {
    const { gateway } = context;
    const { terminal } = sessionOf(context, args);
    return new Step({
      act: (call) => gateway.handoff(call, { terminal, to }),
      shape: ({ holder, offered_to }) => ({
        ...holdingOf(gateway.details(context.call, terminal)),
        holder,
        offered_to,
      }),
    });
  },
});

const takeover = adapter.tool({
  name: "pty_takeover",
  description: "Claim a session that was handed off. owner becomes its owner.",
  input: session,
  plan({ gateway, call: asking }, { session_id, owner }) {
    const { terminal, offered_to, holder } = gateway.details(asking, session_id);
    if (offered_to === undefined && holder === "agent")
      throw invalid("That session has not been handed off.", "Its owner must call pty_handoff first.");
    return new Step({
      act: (call) => gateway.takeover(call, { terminal }),
      shape({ holder }) {
        if (owner) gateway.relabel(asking, terminal, owner);
        return { ...holdingOf(gateway.details(asking, terminal)), holder };
      },
    });
  },
});

const recover = adapter.tool({
  name: "pty_recover",
  description: "Attach to the tmux sessions that have survived, and get their ids.",
  input: session.partial().extend({ tag: label.optional() }),
  plan(context, { session_id, owner, tag }) {
    const { gateway } = context;
    const attachFrom = (recovered: string[], at: number): Step | object => {
      const terminal = recovered[at];
      if (terminal === undefined) return { ok: true, recovered };
      return new Step({
        act: (call) => attaching(context, call, terminal),
        shape: () => attachFrom(recovered, at + 1),
      });
    };
    const survives = ({ terminal, backend, is_alive }: Details): boolean =>
      backend === "tmux" && is_alive && terminal === (session_id ?? terminal);
    return new Step({
      act: (call) => gateway.list(call, { project: tag }),
      shape: (result) =>
        attachFrom(
          ownedBy(context, result, owner)
            .filter(survives)
            .map(({ terminal }) => terminal),
          0,
        ),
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

const confirm = adapter.confirmTool(confirmInput.extend(opening.shape).partial(), {
  description:
    "Or give command and justification ahead of pty_spawn, with the cwd and env that it will have: once a human approves, you get a confirm_token that works once.",
  ahead({ gateway }, { approval_id, command, ...args }) {
    if (approval_id !== undefined) {
      if ((command ?? args.cwd ?? args.env ?? args.scope) === undefined) return undefined;
      throw invalid("approval_id names a call that is held as it was made.", "Give either approval_id or command.");
    }
    if (command === undefined) throw invalid("It has nothing to confirm.", "Give approval_id or command.");
    const open = { ...openArgumentsOf({ ...args, command }), justification: args.justification?.trim() };
    let matches: unknown = [];
    return new Step({
      async act(call) {
        const { rules, ...result } = await gateway.askToOpen(call, open, spawn.name);
        matches = rules;
        return result;
      },
      for_token: true,
      stopped: () => ({ ok: false, dangerous: true, matches }),
      shape({ token, expires_at }) {
        const dangerous = Array.isArray(matches) && matches.length > 0;
        if (token) return { ok: true, dangerous, matches, confirm_token: token, expires_at: Number(expires_at) / 1000 };
        return { ok: !dangerous, dangerous, matches, error: dangerous ? "justification required" : undefined };
      },
    });
  },
});

export const pty: Toolset = {
  instructions: `PTY sessions behind a policy gate. Start one with pty_spawn. ${HELD_CALLS}`,
  tools: [
    spawn,
    ...readingTools,
    resize,
    close,
    wait,
    signal,
    status,
    detach,
    attach,
    resume,
    handoff,
    takeover,
    recover,
    list,
    confirm,
  ],
};
