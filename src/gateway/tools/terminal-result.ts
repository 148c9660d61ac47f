import type { EventEmitter } from "node:events";
import { joinMessages } from "../../common/advice.js";
import { joinSentences } from "../../common/text/format.js";
import type { TerminalOutcome, WaitOptions } from "../../terminal/terminal-types.js";
import type { ExecRefusal } from "../exec/terminal-gate.js";
import type { ManagedTerminal } from "../registry/managed-terminal.js";
import { heldResult, type Result } from "../result.js";
import { hintOf } from "../rule-hints.js";
import { sandboxHint } from "./sandbox-hints.js";

/** To the shell a refused program only looks killed, so the result says why. */
function withRefusal(result: Result, refusal: ExecRefusal & { readonly isCurrent: boolean }): Result {
  const { program, match, approval, why, isCurrent } = refusal;
  const hasFailed = result.exit_code !== undefined && result.exit_code !== 0;
  const note = approval?.answer?.note;
  const whose = isCurrent ? "" : ", of an earlier command,";
  return {
    ...result,
    status: hasFailed && isCurrent ? "denied" : result.status,
    approval_id: approval?.id,
    rule: match?.id,
    reason: match?.reason,
    note,
    message: joinSentences(
      `The gate ended \`${program}\`${whose} before it started.`,
      why,
      note && `Their note: ${note}`,
    ),
    hint: joinMessages(result.hint, match && hintOf(match), "Do not try to reach the same effect another way."),
  };
}

async function waitUnlessHeld(
  gate: EventEmitter<{ hold: [] }>,
  wait: WaitOptions,
  endsAtOnce: boolean,
  work: (wait: WaitOptions) => Promise<TerminalOutcome>,
): Promise<{ outcome: TerminalOutcome; wasWoken: boolean }> {
  const stop = new AbortController();
  const end = (): void => stop.abort();
  let wasWoken = false;
  const onHold = (): void => {
    wasWoken = true;
    end();
  };
  if (endsAtOnce || wait.signal.aborted) end();
  wait.signal.addEventListener("abort", end);
  gate.on("hold", onHold);
  try {
    return { outcome: await work({ ...wait, signal: stop.signal }), wasWoken };
  } finally {
    wait.signal.removeEventListener("abort", end);
    gate.off("hold", onHold);
  }
}

/** Does `work` on a terminal, and adds what the exec gate and the sandbox did meanwhile. A hold ends the wait. */
export async function terminalResultOf(
  managed: ManagedTerminal,
  wait: WaitOptions,
  manner: "acts" | "reads",
  work: (wait: WaitOptions) => Promise<TerminalOutcome>,
): Promise<Result> {
  const { gate, login, id: terminal } = managed;
  if (login && managed.terminal.isConnecting) {
    const { outcome } = await waitUnlessHeld(login, wait, manner === "reads" && login.waiting() !== undefined, work);
    const asked = login.waiting();
    return { ...outcome, terminal, ...(asked && heldResult(asked, login.client.mask)) };
  }
  if (!gate) return { ...(await work(wait)), terminal };
  const { outcome, wasWoken } = await waitUnlessHeld(
    gate,
    wait,
    manner === "reads" && !!gate.pendingHold()?.isCurrent,
    work,
  );
  const refusal = gate.takeRefusal();
  const hint = refusal?.isCurrent ? undefined : sandboxHint(outcome, gate);
  const warning = gate.throttle.takeWarning();
  const plain: Result = { ...outcome, terminal, hint: joinMessages(outcome.hint, hint), ...(warning && { warning }) };
  const result = refusal ? withRefusal(plain, refusal) : plain;
  const hold = gate.pendingHold();
  if (!hold) return result;
  // A background job's request must not hide how the command in front has ended.
  const isInTheWay = outcome.status === "done" ? manner === "reads" && hold.isCurrent : hold.isCurrent || wasWoken;
  const { status, ...request } = heldResult(hold.approval, gate.client.mask);
  const message = joinMessages(result.message, request.message);
  return isInTheWay
    ? { ...result, ...request, message, status, exit_code: undefined }
    : { ...result, message, approval_id: request.approval_id };
}
