import { z } from "zod";
import { GateError } from "../../../common/errors.js";
import type { TerminalDetails } from "../../../gateway/registry/terminal-details.js";
import type { TerminalListing } from "../../../gateway/registry/terminal-listing.js";
import type { Result } from "../../../gateway/result.js";
import type { Tool } from "../../tool.js";
import { label, terminalId } from "../arguments.js";
import { Adapter, type CompatDefinition, type PlanContext } from "../compat/adapter.js";
import type { Step } from "../compat/step.js";

export const DEFAULT_READ_MS = 300;

export const adapter = new Adapter({
  vocabulary: {
    open: "pty_spawn",
    send: "pty_write",
    read: "pty_read",
    signal: "pty_signal",
    takeBack: "pty_takeover",
    list: "pty_list",
    close: "pty_close",
    runAgainWith: "type the command at a bash prompt, with pty_write or pty_prompt and",
    ptyBackend: "backend subprocess",
    detach: "pty_detach",
    takeover: "pty_takeover",
  },
  failure: ({ code, message = "" }, _tool, { session_id }) => ({
    value: code === "not_found" && session_id !== undefined ? `unknown session_id. ${message}` : message,
    isError: true,
  }),
});

export const owner = label.describe("A label. It gives no right.").optional();
export const session = z.strictObject({ session_id: terminalId, owner });

/** A tool that acts on one session, whose owner label must match if both are set. */
export const sessionTool = <Schema extends typeof session>({
  plan,
  ...definition
}: Omit<CompatDefinition<Schema>, "plan"> & {
  plan(session: TerminalDetails, args: z.output<Schema>, context: PlanContext): Step;
}): Tool =>
  adapter.tool<Schema>({
    ...definition,
    plan(args, context) {
      const details = context.details(args.session_id);
      const { label = args.owner } = details.options;
      if (label === (args.owner ?? label)) return plan(details, args, context);
      throw new GateError("invalid", { what: "session owner mismatch.", next: "pty_list shows each session's owner." });
    },
  });

/** The listed sessions that have this owner, if one is given. */
export const ownedBy = (context: PlanContext, { terminals }: Result, owner: string | undefined): TerminalDetails[] =>
  (terminals as TerminalListing[])
    .map(({ terminal }) => context.details(terminal))
    .filter(({ options }) => options.label === (owner ?? options.label));
