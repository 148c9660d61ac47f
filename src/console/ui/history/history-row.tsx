import type { JSX } from "preact";
import { plural } from "../../../common/text/format.js";
import type { HistoryEntry } from "../../history/entries.js";
import { Tag, Text, type Tone } from "../components.js";
import { formatTime } from "../format.js";
import { Link } from "../router.js";

/** The entry's outcome, in one word. */
export function statusOf({ type, decision, answer }: HistoryEntry): [Tone, string] {
  if (answer?.state === "denied") return ["bad", "denied"];
  if (decision === "deny") return ["bad", "blocked"];
  if (answer) return [["approved", "answered"].includes(answer.state) ? "info" : "plain", answer.state];
  if (decision === "ask") return ["warn", "asked"];
  if (type === "undo") return ["info", "undo"];
  if (type === "input") return ["info", "human"];
  return decision === "allow" ? ["good", "allowed"] : ["plain", type];
}

export function HistoryRow({ entry }: { entry: HistoryEntry }): JSX.Element {
  const { time, subject, principal, terminal, rules, answer, exit_code, records, more_programs, is_partial } = entry;
  const [tone, status] = statusOf(entry);
  const changed = entry.change && `changed files: ${entry.change}`;
  const notes = [...rules, answer?.by && `by ${answer.by}`, exit_code && `exit ${exit_code}`, changed].filter(Boolean);
  return (
    <details class="entry">
      <summary>
        <time dateTime={time} title={time}>
          {formatTime(time)}
        </time>
        <span>
          <Tag tone={tone}>
            <Text of={status} />
          </Tag>
        </span>
        <span class="subject">
          <Text
            as="span"
            class={subject ? "code" : "muted"}
            of={subject?.trimEnd() ?? records[0]?.summary.replace(`  ${principal}`, "") ?? ""}
          />
          {notes.length > 0 && <Text as="small" of={notes.join(" · ")} />}
        </span>
        <Text as="span" class="who" of={principal ?? ""} />
      </summary>
      <ol class="records">
        {records.map((record) => (
          <li key={record.seq}>
            <span class="muted">#{record.seq}</span>
            <span>{record.summary}</span>
          </li>
        ))}
      </ol>
      <p class="links">
        {terminal && <Link to={`/replay/${terminal}?at=${time}`}>Replay from here</Link>}
        {terminal && <Link to={`/history?terminal=${terminal}`}>All of this terminal</Link>}
        {more_programs > 0 && <span>{plural(more_programs, "more program")} started without a question.</span>}
        {is_partial && <span>Its request lies further back.</span>}
      </p>
    </details>
  );
}
