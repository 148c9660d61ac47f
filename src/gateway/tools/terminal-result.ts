import type { EventEmitter } from "node:events";
import { joinMessages } from "../../common/advice.js";
import { joinSentences } from "../../common/text/format.js";
import type { ReadQuery, TerminalOutcome, WaitOptions } from "../../terminal/terminal-types.js";
import type { ExecRefusal } from "../exec/exec-owner.js";
import { NO_WORKAROUND, refusalText } from "../exec/refusal-text.js";
import type { ManagedTerminal } from "../registry/managed-terminal.js";
import { heldResult, type Result } from "../result.js";
import { hintOf } from "../rule-hints.js";
import { sandboxHint } from "./sandbox-hints.js";

type Work = (wait: WaitOptions) => Promise<TerminalOutcome>;

/** The shell only sees that a refused program was killed or has failed, so the result adds the reason. */
function withRefusal(result: Result, refusal: ExecRefusal & { readonly isCurrent: boolean }): Result {
  const { program, match, approval, isCurrent } = refusal;
  const hasFailed = result.exit_code !== undefined && result.exit_code !== 0;
  const note = approval?.answer?.note;
  const who = `\`${program}\`${isCurrent ? "" : ", of an earlier command,"}`;
  return {
    ...result,
    status: hasFailed && isCurrent ? "denied" : result.status,
    approval_id: approval?.id,
    rule: match?.id,
    reason: match?.reason,
    note,
    message: refusalText(refusal, who),
    hint: joinMessages(result.hint, match && hintOf(match), NO_WORKAROUND),
  };
}

/** Runs `work`, and ends its wait as soon as `source` holds something for approval. */
async function waitUnlessHeld(
  source: EventEmitter<{ hold: [] }>,
  wait: WaitOptions,
  endsAtOnce: boolean,
  work: Work,
): Promise<{ outcome: TerminalOutcome; sawNewHold: boolean }> {
  const stop = new AbortController();
  const end = (): void => stop.abort();
  let sawNewHold = false;
  const onHold = (): void => {
    sawNewHold = true;
    end();
  };
  if (endsAtOnce || wait.signal.aborted) end();
  wait.signal.addEventListener("abort", end);
  source.on("hold", onHold);
  try {
    return { outcome: await work({ ...wait, signal: stop.signal }), sawNewHold };
  } finally {
    wait.signal.removeEventListener("abort", end);
    source.off("hold", onHold);
  }
}

export const readResultOf = (managed: ManagedTerminal, wait: WaitOptions, query?: ReadQuery): Promise<Result> =>
  terminalResultOf(managed, wait, (until) => managed.terminal.read(query ?? { view: "new" }, until), true);

/** Runs `work` on a terminal, and adds what the exec gate and the sandbox did meanwhile, and which files changed. */
export async function terminalResultOf(
  managed: ManagedTerminal,
  wait: WaitOptions,
  work: Work,
  isRead = false,
): Promise<Result> {
  const gated = (): Promise<Result> => gatedResultOf(managed, wait, work, isRead);
  if (!managed.changes) return gated();
  const [result, { change, hint, warning }] = await managed.changes.during(gated, managed.owner, isRead);
  if (!change && !warning) return result;
  return { ...result, change, hint: joinMessages(result.hint, hint), warning: joinSentences(result.warning, warning) };
}

/** A new hold ends the wait. With `isRead`, so does an existing one. */
async function gatedResultOf(
  managed: ManagedTerminal,
  wait: WaitOptions,
  work: Work,
  isRead: boolean,
): Promise<Result> {
  const { gate, login, id: terminal } = managed;
  if (login && managed.terminal.isConnecting) {
    const { outcome } = await waitUnlessHeld(login, wait, isRead && !!login.pendingApproval, work);
    return { ...outcome, terminal, ...(login.pendingApproval && heldResult(login.pendingApproval, login.client.mask)) };
  }
  if (!gate) return { ...(await work(wait)), terminal };
  const { outcome, sawNewHold } = await waitUnlessHeld(gate, wait, isRead && !!gate.pendingHold()?.isCurrent, work);
  const refusal = gate.takeRefusal();
  const explanation = joinSentences(...gate.takeNotices());
  const hint = explanation || (refusal?.isCurrent ? undefined : sandboxHint(outcome, gate));
  const warning = gate.throttle.takeWarning();
  const plain: Result = { ...outcome, terminal, hint: joinMessages(outcome.hint, hint), ...(warning && { warning }) };
  const result = refusal ? withRefusal(plain, refusal) : plain;
  const hold = gate.pendingHold();
  if (!hold) return result;
  // A background job's request must not hide how the foreground command has ended.
  const isBlocking = outcome.status === "done" ? isRead && hold.isCurrent : hold.isCurrent || sawNewHold;
  const { status, ...request } = heldResult(hold.approval, gate.client.mask);
  const message = joinMessages(result.message, request.message);
  return isBlocking
    ? { ...result, ...request, message, status, exit_code: undefined }
    : { ...result, message, approval_id: request.approval_id };
}
