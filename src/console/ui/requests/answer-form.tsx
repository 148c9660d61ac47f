import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { ApprovalScope } from "../../../approval/approval-request.js";
import { describeNextStep } from "../../../approval/display/describe.js";
import { describeExtent, describeScope, isAccessView } from "../../../approval/display/describe-scope.js";
import type { ShownRequest } from "../../request-feed.js";
import { Callout, ScrollBox, Text, type Tone } from "../components.js";
import { daemon } from "../daemon-connection.js";
import { useAction } from "../store.js";

const SCOPES: readonly [ApprovalScope, string][] = [
  ["once", "Once"],
  ["terminal", "For this terminal"],
  ["project", "For this project"],
  ["always", "Always"],
];

type Outcome = readonly [Tone, string];

const CLOSED_ELSEWHERE: Outcome = ["plain", "No longer waiting: it was answered elsewhere, withdrawn, or has expired."];

interface Props {
  readonly request: ShownRequest;
  readonly isClosed: boolean;
  readonly isReady: boolean;
}

/** Why this person cannot approve the request or supply its secret. */
function whyCannotAnswer({ secret, rights, cannot_approve }: ShownRequest): string | undefined {
  if (!secret) return cannot_approve;
  return rights.includes("supply") ? undefined : "Only its owner, an approver or an admin can type this secret.";
}

/** The text can change, so the box has a fixed height. */
function ApproverStatus({ request }: { request: ShownRequest }): JSX.Element {
  const { quorum, approved_by } = request;
  const by = approved_by.length > 0 ? `, by ${approved_by.join(", ")}.` : ". Each must be by a different person.";
  return (
    <ScrollBox class={quorum > 1 ? "standing quorum" : "standing"} label="Who can approve">
      {quorum > 1 && (
        <p>
          <strong>
            {approved_by.length} of {quorum} approvals
          </strong>
          <Text of={by} />
        </p>
      )}
      <Text as="p" class="muted" of={whyCannotAnswer(request) ?? ""} />
    </ScrollBox>
  );
}

export function AnswerForm({ request, isClosed, isReady }: Props): JSX.Element {
  const { id, secret, scopes, quorum, rights } = request;
  const cannotAnswer = whyCannotAnswer(request) !== undefined;
  // A card's controls are fixed when it appears. Later a button can only be disabled, so that none moves.
  const [isOffered] = useState(!cannotAnswer);
  const [scope, setScope] = useState(request.default_scope);
  const [note, setNote] = useState("");
  const [value, setValue] = useState("");
  const [outcome, setOutcome] = useState<Outcome>();
  const action = useAction();
  const isDisabled = isClosed || !isReady || action.isBusy;

  function answer(decision: "approve" | "deny", [tone, message]: Outcome): void {
    const reply = { decision, scope, note: note.trim() || undefined, seen: request.loss_serial };
    action.run(async () => {
      const { still_waits, dialog_open } = await daemon.call({ op: "answer", id, ...reply });
      const nextStep = dialog_open && decision === "approve" ? ` ${describeNextStep({ ...request, dialog_open })}` : "";
      if (!still_waits) setOutcome([tone, message + nextStep]);
    });
  }

  function sendSecret(): void {
    if (isDisabled || value === "") return;
    setValue("");
    action.run(() => daemon.call({ op: "secret", id, value }).then(() => setOutcome(["good", "Typed at the prompt."])));
  }

  const covers = describeScope(request, scope);
  // With a quorum, another approver may have chosen a narrower scope.
  const approved = isAccessView(request) && quorum === 1 ? `Approved ${describeExtent(request, scope)}.` : "Approved.";
  const failed: Outcome | undefined = action.error === undefined ? undefined : ["bad", action.error];
  const [tone, message] = outcome ?? failed ?? (action.isBusy ? ["plain", ""] : CLOSED_ELSEWHERE);
  return (
    <footer>
      {(quorum > 1 || !isOffered) && <ApproverStatus request={request} />}
      <div class="answer" hidden={!rights.includes("stop")}>
        {!isOffered ? null : secret ? (
          <input
            type="password"
            aria-label="Secret"
            placeholder="The secret, which the agent is not shown"
            autocomplete="off"
            value={value}
            onInput={(event) => setValue(event.currentTarget.value)}
            onKeyDown={(event) => event.key === "Enter" && sendSecret()}
          />
        ) : (
          <fieldset class="segments" aria-label="How long an approval lasts">
            {SCOPES.filter(([name]) => scopes.includes(name)).map(([name, label]) => (
              <label key={name}>
                <input type="radio" name={id} checked={scope === name} onChange={() => setScope(name)} />
                {label}
              </label>
            ))}
          </fieldset>
        )}
        <input
          type="text"
          aria-label="Note for the agent"
          placeholder="Note for the agent (optional)"
          maxLength={2000}
          value={note}
          onInput={(event) => setNote(event.currentTarget.value)}
        />
        <div class="buttons">
          <button type="button" class="danger" disabled={isDisabled} onClick={() => answer("deny", ["bad", "Denied."])}>
            Deny
          </button>
          {!isOffered ? null : secret ? (
            <button type="button" class="primary" disabled={isDisabled || value === ""} onClick={sendSecret}>
              Send secret
            </button>
          ) : (
            <button
              type="button"
              class="primary"
              disabled={isDisabled || cannotAnswer}
              title={request.cannot_approve}
              onClick={() => answer("approve", ["good", approved])}
            >
              Approve
            </button>
          )}
        </div>
      </div>
      {isOffered && covers && <p class="muted">{covers}</p>}
      <Callout of={action.error} />
      {isClosed && (
        <p class={`outcome ${tone}`} role="status">
          <Text of={message} />
        </p>
      )}
    </footer>
  );
}
