import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Scope } from "../../approval/approval.js";
import { describeGrant } from "../../approval/describe.js";
import type { Call } from "../protocol.js";
import type { ShownRequest } from "../request-feed.js";
import { daemon } from "./daemon-link.js";
import { Fault, type Tone } from "./parts.js";
import { useAction } from "./store.js";

const SCOPES: readonly [Scope, string][] = [
  ["once", "Once"],
  ["terminal", "For this terminal"],
  ["always", "Always"],
];

type Outcome = readonly [Tone, string];

const ELSEWHERE: Outcome = ["plain", "No longer waiting: it was answered elsewhere, withdrawn, or has expired."];

interface Props {
  readonly request: ShownRequest;
  readonly isClosed: boolean;
  readonly isReady: boolean;
}

export function AnswerForm({ request, isClosed, isReady }: Props): JSX.Element {
  const { id, secret, scopes } = request;
  const [scope, setScope] = useState<Scope>("once");
  const [note, setNote] = useState("");
  const [value, setValue] = useState("");
  const [outcome, setOutcome] = useState<Outcome>();
  const action = useAction();
  const isOff = isClosed || !isReady || action.isBusy;
  const send = (call: Call, done: Outcome): void => action.run(() => daemon.call(call).then(() => setOutcome(done)));
  const answer = { op: "answer", id, note: note.trim() || undefined } as const;

  function sendSecret(): void {
    if (isOff || value === "") return;
    setValue("");
    send({ op: "secret", id, value }, ["good", "Typed at the prompt."]);
  }

  const failed: Outcome | undefined = action.error === undefined ? undefined : ["bad", action.error];
  const [tone, said] = outcome ?? failed ?? (action.isBusy ? ["plain", ""] : ELSEWHERE);
  return (
    <footer>
      <div class="answer">
        {secret ? (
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
          <fieldset class="segments" aria-label="How long an approval holds">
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
          <button
            type="button"
            class="danger"
            disabled={isOff}
            onClick={() => send({ ...answer, decision: "deny" }, ["bad", "Denied."])}
          >
            Deny
          </button>
          {secret ? (
            <button type="button" class="primary" disabled={isOff || value === ""} onClick={sendSecret}>
              Send secret
            </button>
          ) : (
            <button
              type="button"
              class="primary"
              disabled={isOff}
              onClick={() => send({ ...answer, decision: "approve", scope }, ["good", "Approved."])}
            >
              Approve
            </button>
          )}
        </div>
      </div>
      {scope !== "once" && <p class="muted">{describeGrant(request, scope)}</p>}
      <Fault of={action.error} />
      {isClosed && (
        <p class={`outcome ${tone}`} role="status">
          {said}
        </p>
      )}
    </footer>
  );
}
