import { GateError } from "../common/errors.js";
import { subjectOf } from "../identity/principal.js";
import { forbiddenError, may, type Person } from "../identity/roles.js";
import type { ApprovalRequest } from "./approval-request.js";

interface Requester {
  /** The person whose agent made the request. */
  readonly person: string;
  readonly mayApproveOwn: boolean;
}

/** The reason why this person may not approve the request, if there is one. */
export function approverRefusal(
  person: Person,
  approval: ApprovalRequest,
  requester: Requester,
): GateError | undefined {
  const { id, action, quorum, endorsements } = approval;
  const isOwner = subjectOf(action.principal) === person.subject;
  if ((isOwner || requester.person === person.name) && !requester.mayApproveOwn) {
    return new GateError("forbidden", {
      what: `${person.name} may not approve request ${id}.`,
      why: "It comes from their own agent.",
      next: "Ask another approver, or deny it.",
    });
  }
  if (!isOwner && !may(person, "approve")) return forbiddenError(person, "approve");
  if (!endorsements.some(({ by }) => by === person.name)) return undefined;
  return new GateError("forbidden", {
    what: `${person.name} has already approved request ${id}.`,
    why: `It takes ${quorum} different people.`,
    next: "Ask another approver.",
  });
}
