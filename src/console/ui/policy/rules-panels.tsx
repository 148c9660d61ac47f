import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { SourcedRule } from "../../../policy/rules/rule-set.js";
import type { PolicyView } from "../../policy-views.js";
import { DecisionTag, Panel, Text } from "../components.js";
import { formatNumber } from "../format.js";

const RULES_SHOWN_INITIALLY = 15;

const PATH_LISTS = [
  ["write", "Writable"],
  ["read_only", "Read-only"],
  ["hide", "Hidden"],
  ["disposable", "Disposable"],
] as const;

function Rule({ definition, source, layer }: SourcedRule): JSX.Element {
  const { id, decision, reason, match: _match, no_match: _noMatch, ...conditions } = definition;
  return (
    <details class="entry rule">
      <summary>
        <span>
          <DecisionTag decision={decision} />
        </span>
        <span class="subject">
          <Text as="span" class="code strong" of={id} />
          <Text as="small" of={reason ?? ""} />
        </span>
        <span class="who">
          {layer}
          <Text as="small" class="code" of={source} />
        </span>
      </summary>
      <ol class="records">
        {Object.entries(conditions).map(([key, value]) => (
          <li key={key}>
            <span class="muted">{key}</span>
            <Text as="span" of={JSON.stringify(value) ?? ""} />
          </li>
        ))}
      </ol>
    </details>
  );
}

export function RulesPanel({ policy }: { policy: PolicyView }): JSX.Element {
  const [filter, setFilter] = useState("");
  const [showsAll, setShowsAll] = useState(false);
  const isPreset = ({ layer }: SourcedRule): number => Number(layer === "preset");
  const rules = policy.rules
    .filter((rule) => JSON.stringify(rule).toLowerCase().includes(filter.trim().toLowerCase()))
    .sort((one, other) => isPreset(one) - isPreset(other));
  const shown = showsAll ? rules : rules.slice(0, RULES_SHOWN_INITIALLY);
  return (
    <Panel title="Rules in force" lead="Those that people wrote come first, and then the level's own.">
      <div class="inset ask">
        <input
          type="search"
          aria-label="Filter rules"
          placeholder="Filter by id, program, reason or file"
          value={filter}
          onInput={(event) => setFilter(event.currentTarget.value)}
        />
      </div>
      {shown.map((rule) => (
        <Rule key={`${rule.definition.id} ${rule.source}`} {...rule} />
      ))}
      {rules.length === 0 && <p class="none">No rule matches.</p>}
      {shown.length < rules.length && (
        <div class="inset more">
          <button type="button" onClick={() => setShowsAll(true)}>
            Show all {formatNumber(rules.length)}
          </button>
        </div>
      )}
    </Panel>
  );
}

export const PathsPanel = ({ policy }: { policy: PolicyView }): JSX.Element => (
  <Panel title="Paths" lead={<Text of={`Policy ${policy.hash.slice(0, 16)}, from ${policy.files.join(", ")}`} />}>
    {PATH_LISTS.map(([list, label]) => (
      <details key={list} class="entry paths">
        <summary>
          <span>
            {label} <span class="muted">({policy.paths[list].length})</span>
          </span>
        </summary>
        <ol class="records">
          {policy.paths[list].map(({ glob, source }) => (
            <li>
              <Text as="span" of={glob} />
              <Text as="span" class="muted" of={source} />
            </li>
          ))}
        </ol>
      </details>
    ))}
  </Panel>
);
