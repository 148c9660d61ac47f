import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { messageOf } from "../../../common/errors.js";
import { plural } from "../../../common/text/format.js";
import type { Decision } from "../../../policy/verdict.js";
import type { HistoryPage as Page } from "../../history/entries.js";
import type { HistoryQuery } from "../../protocol.js";
import { Callout, Empty, PageHead } from "../components.js";
import { daemon } from "../daemon-connection.js";
import { formatTime } from "../format.js";
import { useIsLive } from "../live-state.js";
import { useStore } from "../store.js";
import { ChainReport } from "./chain-report.js";
import { HistoryRow } from "./history-row.js";

const PAGE_ENTRIES = 50;
const TYPING_PAUSE_MS = 250;

const FIELDS = [
  ["text", "Search commands, paths and notes"],
  ["principal", "Agent"],
  ["terminal", "Terminal id"],
  ["rule", "Rule"],
] as const;

const CHOICES = [
  ["decision", "Decision", { "": "Any decision", allow: "Allowed", ask: "Asked", deny: "Denied" }],
  ["hours", "Period", { "": "Any time", 1: "Last hour", 24: "Last day", 168: "Last week", 720: "Last 30 days" }],
] as const;

function queryOf(search: string): HistoryQuery {
  const param = (name: string): string | undefined => new URLSearchParams(search).get(name)?.trim() || undefined;
  const hours = Number(param("hours"));
  return {
    ...Object.fromEntries(FIELDS.map(([name]) => [name, param(name)])),
    decision: param("decision") as Decision | undefined,
    since: hours > 0 ? Date.now() + daemon.skewMs - hours * 3600_000 : undefined,
  };
}

interface SearchState extends Page {
  readonly isSearching: boolean;
  readonly error?: string;
}

/** A page of the log may have few matches, so this reads on until it has a screenful, showing what it finds. */
function Results({ search }: { search: string }): JSX.Element {
  const isLive = useIsLive();
  const [query] = useState(() => queryOf(search));
  const [found, setFound] = useState<SearchState>({ entries: [], unreadable: 0, isSearching: true });
  const [wanted, setWanted] = useState(PAGE_ENTRIES);
  const { entries, cursor, reached, unreadable, isSearching, error } = found;

  useEffect(() => {
    if (!isLive || !found.isSearching) return;
    let isWanted = true;
    const add = (page: Page): SearchState => ({
      ...page,
      entries: [...found.entries, ...page.entries],
      unreadable: found.unreadable + page.unreadable,
      isSearching: page.cursor !== undefined && found.entries.length + page.entries.length < wanted,
    });
    daemon.call({ op: "history", query: { ...query, cursor: found.cursor } }).then(
      (page) => isWanted && setFound(add(page)),
      (failure) => isWanted && setFound({ ...found, isSearching: false, error: messageOf(failure) }),
    );
    return () => {
      isWanted = false;
    };
  }, [isLive, found, query, wanted]);

  function showOlder(): void {
    setWanted(entries.length + PAGE_ENTRIES);
    setFound({ ...found, isSearching: true, error: undefined });
  }

  const hasMore = cursor !== undefined || error !== undefined;
  return (
    <>
      {entries.length > 0 && (
        <div class="panel entries">
          {entries.map((entry) => (
            <HistoryRow key={entry.seq} entry={entry} />
          ))}
        </div>
      )}
      {entries.length === 0 && !isSearching && !hasMore && (
        <Empty icon="history" title="No record matches">
          Try fewer filters. An agent and a terminal must be given in full.
        </Empty>
      )}
      <Callout of={error} />
      {unreadable > 0 && <Callout tone="warn" of={`Left out, as not records: ${plural(unreadable, "line")}.`} />}
      <div class="more">
        <span class="muted" role="status">
          {isSearching && "Searching… "}
          {hasMore
            ? reached && `Read back to ${formatTime(reached)}.`
            : entries.length > 0 && "There is nothing older."}
        </span>
        {isSearching && cursor && (
          <button type="button" onClick={() => setFound({ ...found, isSearching: false })}>
            Stop
          </button>
        )}
        {!isSearching && hasMore && (
          <button type="button" disabled={!isLive} onClick={showOlder}>
            Show older
          </button>
        )}
      </div>
    </>
  );
}

export function HistoryPage(): JSX.Element {
  const [typed, setTyped] = useState(location.search.slice(1));
  const [search, setSearch] = useState(typed);
  const [round, setRound] = useState(0);
  const values = new URLSearchParams(typed);
  const mayAudit = useStore(daemon.user).rights.includes("audit");

  function change({ currentTarget: { name, value } }: { currentTarget: { name: string; value: string } }): void {
    setTyped((before) => {
      const next = new URLSearchParams(before);
      if (value) next.set(name, value);
      else next.delete(name);
      return next.toString();
    });
  }

  useEffect(() => {
    const timer = setTimeout(() => {
      history.replaceState(null, "", typed ? `?${typed}` : location.pathname);
      setSearch(typed);
    }, TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [typed]);

  return (
    <>
      <PageHead
        title="History"
        lead={`Every call, answer and program ${mayAudit ? "in the audit log" : "of your own agents"}, newest first.`}
      >
        <button type="button" onClick={() => setRound(round + 1)}>
          Refresh
        </button>
      </PageHead>
      {mayAudit && <ChainReport />}
      <search class="filters">
        {FIELDS.map(([name, label]) => (
          <input
            key={name}
            type="search"
            name={name}
            aria-label={label}
            placeholder={label}
            value={values.get(name) ?? ""}
            onInput={change}
          />
        ))}
        {CHOICES.map(([name, label, options]) => (
          <select key={name} name={name} aria-label={label} value={values.get(name) ?? ""} onChange={change}>
            <option value="">{options[""]}</option>
            {Object.entries(options).map(([value, text]) => value && <option value={value}>{text}</option>)}
          </select>
        ))}
      </search>
      <Results key={`${round} ${search}`} search={search} />
    </>
  );
}
