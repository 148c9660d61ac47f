import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Verification } from "../../../audit/verify/report.js";
import { Text, type Tone } from "../components.js";
import { daemon } from "../daemon-connection.js";
import { formatNumber, formatTime } from "../format.js";
import { useDaemonQuery, useIsLive } from "../live-state.js";

function summarize({ fault, records, key, reported, torn }: Verification): [Tone, title: string, detail: string] {
  if (fault) return ["bad", "The log does not verify.", `${fault.file}:${fault.line}: ${fault.message}`];
  const detail = `${formatNumber(records)} records, signed by key ${key}.`;
  const remarks = [...reported.map(({ message }) => message), ...torn.map(() => "A crash left a line unfinished.")];
  if (remarks.length === 0) return ["good", "The chain verifies.", detail];
  return ["warn", "The chain verifies, with remarks.", `${detail} ${remarks[0]} \`ptygate audit verify\` lists all.`];
}

export function ChainReport(): JSX.Element {
  const [round, setRound] = useState(0);
  const isLive = useIsLive();
  return <Report key={round} again={round > 0} onAgain={isLive ? () => setRound(round + 1) : undefined} />;
}

function Report({ again, onAgain }: { again: boolean; onAgain: (() => void) | undefined }): JSX.Element {
  const { value, error } = useDaemonQuery(() => daemon.call({ op: "verify", again }), []);
  const [tone, title, detail] = value
    ? summarize(value.verification)
    : error
      ? ["bad", "The log could not be verified.", error]
      : ["plain", "Verifying the chain…", "Until that ends, the records below are unproven."];
  return (
    <div class={`callout chain ${tone}`} role="status">
      <p>
        <strong>{title}</strong> <Text of={detail} /> {value && `Checked ${formatTime(value.checked_at)}.`}
      </p>
      <button type="button" disabled={!onAgain || !(value || error)} onClick={onAgain}>
        Verify again
      </button>
    </div>
  );
}
