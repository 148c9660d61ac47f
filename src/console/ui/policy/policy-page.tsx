import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { printable } from "../../../common/text/printable.js";
import type { PolicyView } from "../../policy-views.js";
import { Callout, Empty, PageHead, Text } from "../components.js";
import { daemon } from "../daemon-connection.js";
import { formatNumber } from "../format.js";
import { useDaemonQuery, useHasRecords } from "../live-state.js";
import { describeEnforcement } from "../terminals/terminal-list-page.js";
import { ExplainPanel } from "./explain-panel.js";
import { AsksPanel, GrantsPanel } from "./grants-panels.js";
import { PathsPanel, RulesPanel } from "./rules-panels.js";

function Summary({ policy }: { policy: PolicyView }): JSX.Element {
  const { level, enforcement, rules, principal, workspace, fault, shortfall, warnings } = policy;
  const figures = [
    ["Level", level],
    ["Enforced by", enforcement ? describeEnforcement(enforcement) : "no agent is connected"],
    ["Rules", formatNumber(rules.length)],
    ["Workspace", principal ? workspace : "any with no policy of its own"],
  ] as const;
  return (
    <>
      <dl class="figures">
        {figures.map(([label, text]) => (
          <div key={label}>
            <dt>{label}</dt>
            <Text as="dd" of={text} />
          </div>
        ))}
      </dl>
      <Callout of={fault && `The last good policy is still in force. ${fault}`} />
      {[shortfall, ...warnings].map((warning) => (
        <Callout tone="warn" of={warning} />
      ))}
    </>
  );
}

export function PolicyPage(): JSX.Element {
  const { value: policies, error } = useDaemonQuery(() => daemon.call({ op: "policies" }), []);
  const [chosen, choose] = useState<string>();
  const policy = policies?.find(({ id }) => id === chosen) ?? policies?.[0];
  const hasRecords = useHasRecords();
  return (
    <>
      <PageHead title="Policy" lead="What is in force, and why. The strictest rule that matches wins.">
        {policy?.principal && (
          <select aria-label="Agent" value={policy.id} onChange={(event) => choose(event.currentTarget.value)}>
            {policies?.map(({ id, principal = "", level }) => (
              <option key={id} value={id}>
                {printable(principal)} ({level})
              </option>
            ))}
          </select>
        )}
      </PageHead>
      <Callout of={error} />
      {policy && <Summary policy={policy} />}
      {policies?.length === 0 && (
        <Empty icon="policy" title="No agent of yours is connected">
          Its policy appears here when one is. <code>ptygate policy show</code> prints that of a workspace.
        </Empty>
      )}
      {policy?.may_explain && <ExplainPanel key={policy.id} policy={policy} />}
      {(policies || error) && (
        <div class="pair">
          <GrantsPanel />
          {hasRecords && <AsksPanel />}
        </div>
      )}
      {policy && <RulesPanel policy={policy} />}
      {policy && <PathsPanel policy={policy} />}
    </>
  );
}
