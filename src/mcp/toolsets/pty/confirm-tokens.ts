// A confirm token is only a name for an advance approval. The gateway checks its principal, command and single use.
import { randomUUID } from "node:crypto";
import { type AdvanceApproval, unknownApprovalError } from "../../../gateway/tools/advance-approval.js";

const approvals = new Map<string, AdvanceApproval>();

/** One approval always gets the same token. */
export function tokenFor(approval: AdvanceApproval): string {
  for (const [token, { expiresAt }] of approvals) if (expiresAt <= Date.now()) approvals.delete(token);
  const [token = randomUUID()] = [...approvals].find(([, { id }]) => id !== undefined && id === approval.id) ?? [];
  approvals.set(token, approval);
  return token;
}

export function approvalNamed(token: string): AdvanceApproval {
  const approval = approvals.get(token);
  if (!approval) throw unknownApprovalError();
  return approval;
}
