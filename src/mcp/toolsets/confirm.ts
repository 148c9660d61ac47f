// The tool that every toolset has for a held call.
import { z } from "zod";
import { milliseconds } from "./arguments.js";

export const CONFIRM = "confirm_dangerous_command";

export const CONFIRM_DESCRIPTION =
  "After a needs_approval result: ask a human and wait. If they approve, the held call runs once and you get its " +
  "result. needs_approval again means no answer yet, and you may call again. Only a human can approve.";

export const justification = z.string().max(2000);

export const confirmInput = z.strictObject({
  approval_id: z.string().max(64),
  justification: justification.describe("Why it is needed, in a sentence. The human sees it.").optional(),
  wait_ms: milliseconds.describe("How long to wait for the human. Default 40000.").optional(),
});

export const HELD_CALLS =
  `A dangerous call returns needs_approval and has not run: call ${CONFIRM} with its approval_id, and tell the user ` +
  "that a request waits for them. Never work around a held or denied command by spelling it differently or putting it in a script.";
