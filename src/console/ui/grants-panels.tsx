import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { daemon } from "./daemon-link.js";
import { moment, number } from "./format.js";
import { useAsked, useIsLive, waitingIds } from "./live.js";
import { Fault, Panel, Text } from "./parts.js";
import { Link } from "./router.js";
import { useAction, useStore } from "./store.js";

const ASKS_SHOWN = 8;

export function GrantsPanel(): JSX.Element {
  const [round, setRound] = useState(0);
  const { value: grants, error } = useAsked(() => daemon.call({ op: "grants" }), [round, useStore(waitingIds)]);
  const isLive = useIsLive();
  const action = useAction();
  const revoke = (id: string): void =>
    action.run(() => daemon.call({ op: "revoke", id }).finally(() => setRound((count) => count + 1)));
  return (
    <Panel title="Standing grants" lead="Each lets one agent repeat one command without asking.">
      <Fault of={error ?? action.error} />
      {grants?.length === 0 && <p class="none">There are none.</p>}
      <ul class="rows">
        {grants?.map(({ id, command, principal, scope, terminal, cwd, by, created_at, rights }) => (
          <li key={id}>
            <div class="grow">
              <span class="code">
                <Text of={command} />
              </span>
              <small>
                <Text of={`${principal} in ${cwd}, ${scope === "always" ? "always" : `in ${terminal}`}`} />
              </small>
              <small>
                <Text of={`Given by ${by}, ${moment(created_at)}`} />
              </small>
            </div>
            {rights.includes("stop") && (
              <button type="button" class="danger" disabled={!isLive || action.isBusy} onClick={() => revoke(id)}>
                Revoke
              </button>
            )}
          </li>
        ))}
      </ul>
    </Panel>
  );
}

export function AsksPanel(): JSX.Element {
  const { value, error } = useAsked(() => daemon.call({ op: "asks" }), []);
  const whose = useStore(daemon.who).rights.includes("audit") ? "Requests" : "Your own agents' requests";
  const most = value?.rules[0]?.asked ?? 1;
  return (
    <Panel
      title="Rules that ask most"
      lead={value?.since ? `${whose} since ${moment(value.since)}.` : "From the audit log."}
    >
      <Fault of={error} />
      {!value && !error && <p class="none">Counting…</p>}
      {value?.rules.length === 0 && <p class="none">No rule has asked.</p>}
      <ul class="rows">
        {value?.rules.slice(0, ASKS_SHOWN).map(({ rule, asked, approved, denied }) => (
          <li key={rule}>
            <div class="grow">
              <Link to={`/history?${new URLSearchParams({ rule })}`} class="code">
                <Text of={rule} />
              </Link>
              <small>
                {number(asked)} asked, {number(approved)} approved, {number(denied)} denied
              </small>
            </div>
            <span class="bar">
              <i style={{ width: `${(100 * asked) / most}%` }} />
            </span>
          </li>
        ))}
      </ul>
    </Panel>
  );
}
