import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { ExplanationView, PolicyView } from "../../policy-views.js";
import { Callout, DecisionTag, Panel, Text } from "../components.js";
import { daemon } from "../daemon-connection.js";
import { MarkedCommand } from "../marked-command.js";
import { useAction } from "../store.js";

/** Well below the daemon's message size limit. */
const MAX_COMMAND_CHARS = 32_768;

const VERDICTS = { allow: "It would run.", ask: "It would wait for a human.", deny: "It would be refused." };

type Explained = ExplanationView & { readonly command: string };

const Result = ({ command, decision, rules, commands }: Explained): JSX.Element => (
  <div class="explained" role="status">
    <p>
      <DecisionTag decision={decision} /> <strong>{VERDICTS[decision]}</strong>{" "}
      {rules.length === 0 && "No rule matches."}
    </p>
    <MarkedCommand command={command} rules={rules.filter((rule) => rule.decision !== "allow")} />
    <dl class="facts">
      {[...new Map(rules.map((rule) => [rule.id, rule])).values()].map(({ id, decision, reason, hint, source }) => (
        <div key={id}>
          <dt>
            <DecisionTag decision={decision} />
          </dt>
          <dd>
            <Text of={[reason, hint].filter(Boolean).join(" ")} />
            <Text as="small" class="code" of={`${id} (${source})`} />
          </dd>
        </div>
      ))}
      <div>
        <dt>Read as</dt>
        {commands.map(({ argv, wrappers, host, paths }) => (
          <dd class="code">
            <Text of={argv.join(" ") || "(a redirect)"} />
            {[
              wrappers.length > 0 && `through ${wrappers.join(", ")}`,
              host !== undefined && `on ${host}`,
              ...paths.map(({ access, path, place }) => `${access}s ${path} (${place})`),
            ].map((note) => note && <Text as="small" of={note} />)}
          </dd>
        ))}
      </div>
    </dl>
  </div>
);

export function ExplainPanel({ policy }: { policy: PolicyView }): JSX.Element {
  const [command, setCommand] = useState("");
  const [explained, setExplained] = useState<Explained>();
  const action = useAction();

  function explain(): void {
    setExplained(undefined);
    action.run(async () => {
      if (command.length > MAX_COMMAND_CHARS) throw new Error("This is too long. Use `ptygate policy explain`.");
      setExplained({ command, ...(await daemon.call({ op: "explain", policy: policy.id, command })) });
    });
  }

  function explainOnEnter(event: KeyboardEvent): void {
    if (event.key !== "Enter" || event.shiftKey) return;
    event.preventDefault();
    explain();
  }

  return (
    <Panel title="Explain a command" lead="It is judged as in a new terminal of this workspace. Nothing runs.">
      <div class="inset">
        <div class="ask">
          <textarea
            class="code"
            rows={Math.min(command.split("\n").length, 8)}
            aria-label="Command"
            placeholder="git push --force"
            spellcheck={false}
            autocapitalize="off"
            value={command}
            onInput={(event) => setCommand(event.currentTarget.value)}
            onKeyDown={explainOnEnter}
          />
          <button type="button" class="primary" disabled={command.trim() === ""} onClick={explain}>
            Explain
          </button>
        </div>
        <Callout of={action.error} />
        {explained && <Result {...explained} />}
      </div>
    </Panel>
  );
}
