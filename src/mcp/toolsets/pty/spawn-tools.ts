// The tools of the pty toolset that start a session, or ask for approval in advance.
import { z } from "zod";
import { joinSentences } from "../../../common/text/format.js";
import { AdvanceApproval } from "../../../gateway/tools/advance-approval.js";
import type { OpenArguments } from "../../../gateway/tools/open-arguments.js";
import { command, height, label, MEGABYTE, milliseconds, onlyZero, path, variables, width } from "../arguments.js";
import { AFTER_OPENING, invalid, NO_NOTICE, PLAIN_SHELL, toMs } from "../compat/conversions.js";
import { type Shape, Step, step } from "../compat/step.js";
import { confirmInput, justification } from "../confirm.js";
import { approvalNamed, tokenFor } from "./confirm-tokens.js";
import { adapter, DEFAULT_READ_MS, owner } from "./session.js";

const MAX_RUN_SECONDS = 2_000_000;

const scope = z.enum(["read-only", "read-write", "control", "admin"]).describe("read-only refuses input.").optional();
const noRate = onlyZero("The policy's limits.calls_per_minute bounds a client.");

const spawnInput = z.strictObject({
  command: command.min(1),
  cwd: path.optional(),
  env: variables.optional(),
  owner,
  scope,
});

const openArgumentsOf = ({ command, cwd, env, owner, scope }: z.output<typeof spawnInput>): OpenArguments => ({
  command,
  cwd,
  env,
  label: owner,
  read_only: scope === "read-only" || undefined,
});

export const spawn = adapter.tool({
  name: "pty_spawn",
  description: "Start a command on a PTY and get its session id.",
  input: spawnInput.extend({
    cols: width.describe("Default 120.").optional(),
    rows: height.describe("Default 30.").optional(),
    separate_streams: z.boolean().optional(),
    backend: z.enum(["subprocess", "tmux"]).describe("tmux outlives this client.").optional(),
    tag: label.optional(),
    dangerous_confirm_token: z.string().max(200).describe("From confirm_dangerous_command.").optional(),
    dangerous_confirmed: z.boolean().describe("Approves nothing.").optional(),
    dangerous_justification: justification.describe("Shown to the human, if one is asked.").optional(),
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
  plan(args) {
    const { command, cols, rows, separate_streams, dangerous_confirm_token: token, spawn_timeout_sec } = args;
    const open: OpenArguments = {
      ...openArgumentsOf(args),
      // A driven shell keeps the stderr of typed commands on the terminal, so this one is not driven.
      command: separate_streams && PLAIN_SHELL.test(command) ? `exec ${command.trim()}` : command,
      cols,
      rows,
      separate_streams,
      backend: args.backend === "tmux" ? "tmux" : undefined,
      project: args.tag,
      advance: token ? approvalNamed(token) : undefined,
      justification: joinSentences(
        args.dangerous_justification,
        args.dangerous_confirmed && "(dangerous_confirmed: true)",
      ),
      buffer_bytes: args.max_output_bytes,
      max_run_ms: spawn_timeout_sec ? Math.max(1, toMs(spawn_timeout_sec)) : undefined,
      read_wait_ms: args.read_timeout_ms,
    };
    return step("open", open, ({ terminal = "" }) => terminal, { ...NO_NOTICE, afterwards: AFTER_OPENING });
  },
});

export const confirm = adapter.confirmTool(confirmInput.extend(spawnInput.shape).partial(), {
  description:
    "Or give command and justification ahead of pty_spawn, with the cwd and env that it will have: once a human approves, you get a confirm_token that works once.",
  ahead({ approval_id, command, ...args }) {
    if (approval_id !== undefined) {
      if ((command ?? args.cwd ?? args.env ?? args.scope) === undefined) return undefined;
      throw invalid("approval_id names a call that is held as it was made.", "Give either approval_id or command.");
    }
    if (command === undefined) throw invalid("It has nothing to confirm.", "Give approval_id or command.");
    const open = { ...openArgumentsOf({ ...args, command }), justification: args.justification?.trim() };
    let matches: unknown = [];
    const ask: Step["act"] = async (gateway, call) => {
      const { rules, ...result } = await gateway.askToOpen(call, open, spawn.name);
      matches = rules;
      return result;
    };
    const shape: Shape = ({ advance }) => {
      const dangerous = Array.isArray(matches) && matches.length > 0;
      if (advance instanceof AdvanceApproval)
        return { ok: true, dangerous, matches, confirm_token: tokenFor(advance), expires_at: advance.expiresAt / 1000 };
      return { ok: !dangerous, dangerous, matches, error: dangerous ? "justification required" : undefined };
    };
    return new Step(ask, shape, { in_advance: true, stopped: () => ({ ok: false, dangerous: true, matches }) });
  },
});
