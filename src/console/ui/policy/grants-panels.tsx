import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { describeGrant, grantScopeName } from "../../../approval/display/describe-scope.js";
import type { Grant } from "../../../approval/grants.js";
import { Callout, Panel, Text } from "../components.js";
import { daemon } from "../daemon-connection.js";
import { formatNumber, formatTime } from "../format.js";
import { useDaemonQuery, useIsLive, waitingIds } from "../live-state.js";
import { Link } from "../router.js";
import { useAction, useStore } from "../store.js";

const ASKS_SHOWN = 8;

function GrantText({ grant }: { grant: Grant }): JSX.Element {
  const { what, extent } = describeGrant(grant);
  return (
    <div class="grow">
      <Text as="span" class="code" of={what} />
      <Text as="small" of={`${grantScopeName(grant)}: ${extent}`} />
      <Text as="small" of={`Given by ${grant.by}, ${formatTime(grant.created_at)}`} />
    </div>
  );
}

export function GrantsPanel(): JSX.Element {
  const [round, setRound] = useState(0);
  const { value: grants, error } = useDaemonQuery(() => daemon.call({ op: "grants" }), [round, useStore(waitingIds)]);
  const isLive = useIsLive();
  const action = useAction();
  const revoke = (id: string): void =>
    action.run(() => daemon.call({ op: "revoke", id }).finally(() => setRound((count) => count + 1)));
  return (
    <Panel title="Standing grants" lead="Each allows one command, host or credential without asking.">
      <Callout of={error ?? action.error} />
      {grants?.length === 0 && <p class="none">There are none.</p>}
      <ul class="rows">
        {grants?.map((grant) => (
          <li key={grant.id}>
            <GrantText grant={grant} />
            {grant.rights.includes("stop") && (
              <button type="button" class="danger" disabled={!isLive || action.isBusy} onClick={() => revoke(grant.id)}>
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
  const { value, error } = useDaemonQuery(() => daemon.call({ op: "asks" }), []);
  const whose = useStore(daemon.user).rights.includes("audit") ? "Requests" : "Your own agents' requests";
  const most = value?.rules[0]?.asked ?? 1;
  return (
    <Panel
      title="Rules that ask most"
      lead={value?.since ? `${whose} since ${formatTime(value.since)}.` : "From the audit log."}
    >
      <Callout of={error} />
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
                {formatNumber(asked)} asked, {formatNumber(approved)} approved, {formatNumber(denied)} denied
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
