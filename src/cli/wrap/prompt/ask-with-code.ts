// An approval needs a code that only this screen shows. So type-ahead, the terminal's replies to the agent, and an
// answer to a lookalike that the agent has drawn all fail.
import { randomInt } from "node:crypto";
import type { ApprovalScope } from "../../../approval/approval-request.js";
import { otherApprovalsNeeded } from "../../../approval/display/approval-view.js";
import { describeScope } from "../../../approval/display/describe-scope.js";
import { GateError } from "../../../common/errors.js";
import { printable } from "../../../common/text/printable.js";
import type { OperatorApprovalView } from "../../../gateway/human/authorized-operator-api.js";
import { needsConfirmation, nextView, scopeName } from "../../approval/prompt-for-answer.js";
import { callAboutRequest } from "../../daemon/human-client.js";
import type { PromptScreen } from "./prompt-screen.js";
import { requestPage } from "./request-page.js";

/** With 900 codes, guessing must not go on for long. */
const MAX_WRONG_ANSWERS = 3;

export interface Question {
  readonly screen: PromptScreen;
  /** Aborts when the request no longer waits. */
  readonly settled: AbortSignal;
  /** How to leave the request open, and to come back to it. */
  readonly skipLabel: string;
}

/** The answers that approve, each with its scope. */
function approvalsOf({ cannot_approve, default_scope, scopes }: OperatorApprovalView): Map<string, ApprovalScope> {
  const code = String(randomInt(100, 1000));
  const others = scopes.filter((scope) => scope !== default_scope).map((scope) => [code + scope[0], scope] as const);
  return new Map(cannot_approve ? [] : [[code, default_scope], ...others]);
}

async function askAbout(
  { screen, skipLabel }: Question,
  view: OperatorApprovalView,
  signal: AbortSignal,
  news: readonly string[],
): Promise<void> {
  const { id } = view;
  for (let wrong = 0; wrong < MAX_WRONG_ANSWERS; ) {
    const approvals = approvalsOf(view);
    const choices = [...approvals].map(([answer, scope]) => `${answer} ${scopeName(scope)}`).join(" / ");
    const lines = [
      ...(wrong > 0 ? ["That was none of the answers. The code has changed."] : news),
      view.cannot_approve ? printable(view.cannot_approve) : `To approve, type ${choices}`,
      `Or n [NOTE] to deny, ${skipLabel}. Then Enter: `,
    ];
    const reply = await screen.ask(lines, signal);
    if (reply === undefined || /^s(kip)?$/i.test(reply)) return;
    const denial = /^no?(?: +(.*))?$/i.exec(reply);
    if (denial) return void (await callAboutRequest({ op: "answer", id, decision: "deny", note: denial[1] }));
    const scope = approvals.get(reply.toLowerCase());
    if (!scope) {
      if (reply) wrong++;
      continue;
    }
    const isConfirmed = async (): Promise<boolean> =>
      /^y(es)?$/i.test((await screen.ask([`${describeScope(view, scope)}`, "Grant it? [y/N] "], signal)) ?? "");
    if (needsConfirmation(view, scope) && !(await isConfirmed())) continue;
    await callAboutRequest({ op: "answer", id, decision: "approve", scope, seen: view.loss_serial });
    if (otherApprovalsNeeded(view) > 0)
      await screen.ask(["It needs another person's approval too. Press Enter."], signal);
    return;
  }
}

/** Keeps the request's loss current, and sends the answer if there is one. */
export async function askWithCode(question: Question, first: OperatorApprovalView): Promise<void> {
  const { screen, settled } = question;
  for (let view = first; ; ) {
    const [changed, answered] = [new AbortController(), new AbortController()];
    void nextView(view, answered.signal).then((next) => next && changed.abort());
    try {
      const news = view === first ? [] : ["What this would lose has changed."];
      await askAbout(question, view, AbortSignal.any([settled, changed.signal]), news);
      if (!changed.signal.aborted || settled.aborted || screen.removed.aborted) return;
    } catch (error) {
      if (!(error instanceof GateError && error.code === "stale")) throw error;
    } finally {
      answered.abort();
    }
    view = await callAboutRequest({ op: "view", id: view.id });
    screen.show(requestPage(view));
  }
}
