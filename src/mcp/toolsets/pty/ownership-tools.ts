// The tools of the pty toolset that report and change who owns a session.
import { z } from "zod";
import type { TerminalDetails } from "../../../gateway/registry/terminal-details.js";
import type { Tool } from "../../tool.js";
import { label } from "../arguments.js";
import { invalid, NO_NOTICE } from "../compat/conversions.js";
import { step } from "../compat/step.js";
import { adapter, ownedBy, session, sessionTool } from "./session.js";
import { ownershipOf, statusOf } from "./status.js";

/** A tool that takes only a session, and returns its state after `method`. */
const stateTool = (
  name: string,
  description: string,
  method: "list" | "detach" | "attach",
  shape = ownershipOf,
): Tool =>
  sessionTool({
    name,
    description,
    isReadOnly: method === "list",
    input: session,
    plan({ terminal }, _args, context) {
      const args = { list: {}, detach: { terminal }, attach: { terminal, peek: true } }[method];
      return step(method, args, () => shape(context.details(terminal)), NO_NOTICE);
    },
  });

const fullStateOf = (details: TerminalDetails): object => ({ ...statusOf(details), ...ownershipOf(details) });

const status = stateTool("pty_status", "A session's state, limits and offsets.", "list", statusOf);
const detach = stateTool("pty_detach", "Keep a session running after this client leaves.", "detach");
const attach = stateTool("pty_attach", "Take back a detached session. What you missed is still unread.", "attach");
const resume = stateTool("pty_resume", "As pty_attach, with the status.", "attach", fullStateOf);

const handoff = sessionTool({
  name: "pty_handoff",
  description: "Give a session's keyboard to human, or to a named agent, which claims it with pty_takeover.",
  input: session.extend({ to: z.string().min(1).max(4096) }),
  plan: ({ terminal }, { to }, context) =>
    step("handoff", { terminal, to }, ({ holder, offered_to }) => ({
      ...ownershipOf(context.details(terminal)),
      holder,
      offered_to,
    })),
});

const takeover = adapter.tool({
  name: "pty_takeover",
  description: "Claim a session that was handed off. owner becomes its owner.",
  input: session,
  plan({ session_id, owner }, context) {
    const { terminal, offered_to, holder } = context.details(session_id);
    if (offered_to === undefined && holder === "agent")
      throw invalid("That session has not been handed off.", "Its owner must call pty_handoff first.");
    return step("takeover", { terminal }, ({ holder }) => {
      if (owner) context.relabel(terminal, owner);
      return { ...ownershipOf(context.details(terminal)), holder };
    });
  },
});

const recover = adapter.tool({
  name: "pty_recover",
  description: "Attach to the tmux sessions that have survived, and get their ids.",
  input: session.partial().extend({ tag: label.optional() }),
  plan({ session_id, owner, tag }, context) {
    const attachFrom = (recovered: string[], at: number): object =>
      at < recovered.length
        ? step("attach", { terminal: recovered[at], peek: true }, () => attachFrom(recovered, at + 1))
        : { ok: true, recovered };
    // The list also has what another agent offers, which only a takeover can claim.
    const own = context.ownTerminals().map(({ terminal }) => terminal);
    const survives = ({ terminal, backend, is_alive }: TerminalDetails): boolean =>
      backend === "tmux" && is_alive && own.includes(terminal) && terminal === (session_id ?? terminal);
    return step("list", { project: tag }, (result) => {
      const ids = ownedBy(context, result, owner).flatMap((one) => (survives(one) ? one.terminal : []));
      return attachFrom(ids, 0);
    });
  },
});

export const ownershipTools: readonly Tool[] = [status, detach, attach, resume, handoff, takeover, recover];
