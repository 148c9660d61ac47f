// Asks the person at the keyboard to answer one request.
import { setTimeout as sleep } from "node:timers/promises";
import type { ApprovalScope } from "../../approval/approval-request.js";
import { type ApprovalView, otherApprovalsNeeded } from "../../approval/display/approval-view.js";
import { describeNextStep } from "../../approval/display/describe.js";
import { describeScope } from "../../approval/display/describe-scope.js";
import { GateError } from "../../common/errors.js";
import { printStderr } from "../../common/output.js";
import { printable } from "../../common/text/printable.js";
import type { OperatorApprovalView } from "../../gateway/human/authorized-operator-api.js";
import { callAboutRequest, callDaemon, connectIfDaemonRuns } from "../daemon/human-client.js";
import { type Keyboard, typeSecret } from "../keyboard.js";
import { showApproval } from "./show-approval.js";

type AnswerOutcome = "approved" | "endorsed" | "answered" | "denied";

/** Each is chosen by its name or first letter. */
const SCOPE_LABELS: Record<ApprovalScope, string> = {
  once: "[o]nce",
  terminal: "for this [t]erminal",
  project: "for this [p]roject",
  always: "[a]lways",
};

export const scopeName = (scope: ApprovalScope): string => SCOPE_LABELS[scope].replace(/[[\]]/g, "");

const labelOf = (view: ApprovalView, scope: ApprovalScope): string =>
  scope === view.default_scope ? `[y]es, ${scopeName(scope)}` : SCOPE_LABELS[scope];

/** An approval that is wider than the request's default is described, and then asked about again. */
export const needsConfirmation = (view: ApprovalView, scope: ApprovalScope): boolean =>
  scope !== "once" && scope !== view.default_scope;

/** A key pressed this soon after the request changed was meant for its previous version. */
const SETTLE_MS = 700;

/** Resolves to the request once its loss has changed, or to undefined if `signal`, the request or the daemon ends first. */
export async function nextView(
  { id, loss_serial }: OperatorApprovalView,
  signal: AbortSignal,
  isListing = false,
): Promise<OperatorApprovalView | undefined> {
  const socket = loss_serial === undefined ? undefined : await connectIfDaemonRuns().catch(() => undefined);
  if (!socket || loss_serial === undefined) return undefined;
  const disconnect = (): void => void socket.destroy();
  signal.addEventListener("abort", disconnect);
  if (signal.aborted) disconnect();
  return callDaemon(socket, { op: "next-view", id, after: loss_serial, isListing })
    .catch(() => undefined)
    .finally(() => signal.removeEventListener("abort", disconnect));
}

/** `changed` cancels a question about the approval, but not one about a note or a secret. */
async function askAbout(
  keyboard: Keyboard,
  view: OperatorApprovalView,
  settled: AbortSignal,
  changed: AbortSignal,
): Promise<AnswerOutcome | undefined> {
  const { id } = view;
  const signal = AbortSignal.any([settled, changed]);
  const choices = view.cannot_approve ? [] : [...new Set([view.default_scope, ...view.scopes])];
  const labels = view.secret ? ["[y]es"] : choices.map((scope) => labelOf(view, scope));
  const question = view.secret ? "Type the secret?" : printable(view.cannot_approve ?? "Approve?");
  const prompt = `${question} ${[...labels, "[n]o", "[s]kip"].join(" / ")}: `;
  for (;;) {
    // Hidden, because some people type the password at this prompt.
    const line = await (view.secret ? keyboard.askHidden(prompt, signal) : keyboard.ask(prompt, signal));
    const reply = line?.trim().toLowerCase();
    if (reply === undefined || reply === "s" || reply === "skip") return undefined;
    if (reply === "n" || reply === "no") {
      const note = (await keyboard.ask("Note for the agent (optional): ", settled))?.trim() || undefined;
      await callAboutRequest({ op: "answer", id, decision: "deny", note });
      return "denied";
    }
    const isYes = reply === "y" || reply === "yes";
    if (view.secret && isYes) return (await typeSecret(keyboard, id)) ? "answered" : undefined;
    const scope = isYes ? choices[0] : choices.find((name) => reply === name || reply === name[0]);
    if (!scope || view.secret) continue;
    const mustConfirm = needsConfirmation(view, scope);
    if (mustConfirm && !(await keyboard.confirm(`${describeScope(view, scope)} Grant it?`, signal))) continue;
    // A dialog may have opened since the request was shown.
    const { dialog_open } = await callAboutRequest({ op: "view", id });
    const grant = await callAboutRequest({ op: "answer", id, decision: "approve", scope, seen: view.loss_serial });
    if (otherApprovalsNeeded(view) > 0) return "endorsed";
    const covers = !mustConfirm && describeScope(view, grant?.scope ?? "once");
    if (covers) printStderr(covers);
    if (dialog_open) printStderr(describeNextStep({ ...view, dialog_open }));
    return "approved";
  }
}

/** Shows a request, keeps its loss current and sends the answer. Resolves to undefined if it was left open. */
export async function promptForAnswer(
  keyboard: Keyboard,
  first: OperatorApprovalView,
  settled: AbortSignal = new AbortController().signal,
): Promise<AnswerOutcome | undefined> {
  for (let view = first; ; ) {
    showApproval(view, process.stderr);
    if (view !== first) await sleep(SETTLE_MS);
    const [changed, answered] = [new AbortController(), new AbortController()];
    void nextView(view, answered.signal).then((next) => next && changed.abort());
    try {
      const decided = await askAbout(keyboard, view, settled, changed.signal);
      if (decided || !changed.signal.aborted || settled.aborted || keyboard.closed.aborted) return decided;
      printStderr("What this would lose has changed:");
    } catch (error) {
      if (!(error instanceof GateError && error.code === "stale")) throw error;
      printStderr(error.message);
    } finally {
      answered.abort();
    }
    view = await callAboutRequest({ op: "view", id: view.id });
  }
}
