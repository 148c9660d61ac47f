import { isAccessRequest } from "../policy/request.js";
import type { ApprovalScope } from "./approval-request.js";
import type { HeldAction } from "./held-action.js";

/** A match on a value that is unknown until the command runs cannot be granted: it could be anything next time. */
const isGrantable = ({ request, rules }: HeldAction): boolean =>
  isAccessRequest(request)
    ? rules.every(({ subject }) => subject !== undefined)
    : !rules.some(({ unsettled }) => unsettled);

/** The scopes that an approval of the action can have, narrowest first. */
export function scopesOf(action: HeldAction): ApprovalScope[] {
  if (action.secret) return [];
  if (!isGrantable(action)) return ["once"];
  return [
    "once",
    ...(action.terminal ? (["terminal"] as const) : []),
    ...(isAccessRequest(action.request) ? (["project"] as const) : []),
    "always",
  ];
}

/** The scope of an answer that names none. A key is used by command after command, so asking for each would nag. */
export const defaultScopeOf = (action: HeldAction): ApprovalScope =>
  action.request.kind === "credential" && scopesOf(action).includes("terminal") ? "terminal" : "once";
