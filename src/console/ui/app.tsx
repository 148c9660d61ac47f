import type { JSX } from "preact";
import { useErrorBoundary } from "preact/hooks";
import { messageOf } from "../../common/errors.js";
import { Account } from "./account.js";
import { Banners } from "./banners.js";
import { Callout, Icon } from "./components.js";
import { daemon } from "./daemon-connection.js";
import { HistoryPage } from "./history/history-page.js";
import { ReplayPage } from "./history/replay-page.js";
import { useHasRecords, waitingIds } from "./live-state.js";
import { PolicyPage } from "./policy/policy-page.js";
import { RequestsPage } from "./requests/requests-page.js";
import { Link, route } from "./router.js";
import { SignedOutPage } from "./signed-out-page.js";
import { useStore } from "./store.js";
import { TerminalListPage } from "./terminals/terminal-list-page.js";
import { TerminalPage } from "./terminals/terminal-page.js";

const SECTIONS = [
  ["requests", "Requests"],
  ["terminals", "Terminals"],
  ["history", "History"],
  ["policy", "Policy"],
] as const;

function Page({ section, id }: { section: string; id: string | undefined }): JSX.Element {
  const [error] = useErrorBoundary();
  if (error) return <Callout of={`This page cannot be shown: ${messageOf(error)}. The ptygate command still works.`} />;
  if (section === "terminals") return id ? <TerminalPage id={id} /> : <TerminalListPage />;
  if (section === "replay" && id) return <ReplayPage id={id} />;
  if (section === "history") return <HistoryPage />;
  if (section === "policy") return <PolicyPage />;
  return <RequestsPage only={id} />;
}

function Sections({ current }: { current: string }): JSX.Element {
  const count = useStore(waitingIds)?.length ?? 0;
  const hasRecords = useHasRecords();
  return (
    <nav aria-label="Sections">
      {SECTIONS.filter(([name]) => name !== "history" || hasRecords).map(([name, label]) => (
        <Link key={name} to={`/${name}`} isCurrent={name === current}>
          <Icon name={name} />
          {label}
          {name === "requests" && count > 0 && <span class="count">{count}</span>}
        </Link>
      ))}
      <span class="unseen" role="status">
        {count > 0 && `Waiting requests: ${count}`}
      </span>
    </nav>
  );
}

export function App(): JSX.Element | null {
  const state = useStore(daemon.state);
  const { pathname, search } = useStore(route);
  const userKey = JSON.stringify(useStore(daemon.user));
  if (state === "connecting") return null;
  if (state !== "live" && state !== "lost") return <SignedOutPage why={state} />;
  const [, first, id] = pathname.split("/");
  const section = first || "requests";
  return (
    <div class="frame">
      <div class="side">
        <span class="brand">
          <Icon name="gate" />
          ptygate
        </span>
        <Sections current={section === "replay" ? "history" : section} />
        <Account isLive={state === "live"} />
      </div>
      <main key={userKey} tabIndex={-1}>
        <Page key={section === "requests" ? `${section}/${id}` : pathname + search} section={section} id={id} />
      </main>
      <Banners isLive={state === "live"} />
    </div>
  );
}
