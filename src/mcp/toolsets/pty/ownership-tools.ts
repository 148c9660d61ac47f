// The tools of the pty toolset that tell and change who holds a session.
import { z } from "zod";
import type { Call } from "../../../gateway/pipeline/plan.js";
import type { TerminalDetails } from "../../../gateway/registry/terminal-details.js";
import type { Result } from "../../../gateway/result.js";
import type { Tool, ToolContext } from "../../tool.js";
import { label } from "../arguments.js";
import { Step } from "../compat/adapter.js";
import { invalid, noNotice } from "../compat/conversions.js";
import { adapter, ownedBy, session, sessionOf } from "./session.js";
import { ownershipOf, statusOf } from "./status.js";

/** A tool that takes only a session, and answers with what is known of it afterwards. */
function sessionTool(
  about: { name: string; description: string; isReadOnly?: boolean },
  act: (context: ToolContext, call: Call, terminal: string) => Promise<Result>,
  shape: (details: TerminalDetails) => object,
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

const status = sessionTool(
  { name: "pty_status", description: "A session's state, limits and offsets.", isReadOnly: true },
  ({ gateway }, call) => gateway.list(call, {}),
  statusOf,
);
const detach = sessionTool(
  { name: "pty_detach", description: "Keep a session running after this client leaves." },
  ({ gateway }, call, terminal) => gateway.detach(call, { terminal }),
  ownershipOf,
);
const attach = sessionTool(
  { name: "pty_attach", description: "Take back a detached session. What you missed is still unread." },
  attaching,
  ownershipOf,
);
const resume = sessionTool(
  { name: "pty_resume", description: "As pty_attach, with the status." },
  attaching,
  (details) => ({
    ...statusOf(details),
    ...ownershipOf(details),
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
        ...ownershipOf(gateway.details(context.call, terminal)),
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
        return { ...ownershipOf(gateway.details(asking, terminal)), holder };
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
    // The list also has what another agent offers, which only a takeover can claim.
    const own = gateway.detailsOfAll(context.call).map(({ terminal }) => terminal);
    const survives = ({ terminal, backend, is_alive }: TerminalDetails): boolean =>
      backend === "tmux" && is_alive && own.includes(terminal) && terminal === (session_id ?? terminal);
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

export const ownershipTools: readonly Tool[] = [status, detach, attach, resume, handoff, takeover, recover];
