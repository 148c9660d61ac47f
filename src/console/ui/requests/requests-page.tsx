import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { plural } from "../../../common/text/format.js";
import { Empty, PageHead } from "../components.js";
import { type Card, cards, useIsLive, waitingIds } from "../live-state.js";
import { Link } from "../router.js";
import { useStore } from "../store.js";
import { RequestCard, SETTLE_MS } from "./request-card.js";

/** Long enough to read the outcome. */
const CLOSED_SHOWN_MS = 1500;

const isRemovable = ({ closedAt }: Card): boolean => closedAt !== undefined && Date.now() - closedAt >= CLOSED_SHOWN_MS;

/** Removes closed cards, but never while the pointer is over a pending one. True just after the rest have moved. */
function useClosedCardRemoval(isEnabled: boolean): boolean {
  const [isSettling, setSettling] = useState(false);
  const movedAt = useRef(0);
  useEffect(() => {
    if (!isEnabled) return;
    const clear = (): void => {
      // On a touch screen `:hover` stays where the last tap was.
      const isHovering = matchMedia("(hover: hover)").matches && document.querySelector(".request.waiting:hover");
      if (!isHovering && cards.value.some(isRemovable)) {
        const kept = cards.value.filter((card) => !isRemovable(card));
        if (kept.length > 0) movedAt.current = Date.now();
        cards.set(kept);
      }
      setSettling(Date.now() - movedAt.current < SETTLE_MS);
    };
    const timer = setInterval(clear, 100);
    return () => clearInterval(timer);
  }, [isEnabled]);
  return isSettling;
}

function NoRequests({ only, isLive }: { only: string | undefined; isLive: boolean }): JSX.Element {
  if (!isLive) {
    return (
      <Empty icon="requests" title="Not connected">
        Requests cannot be shown until the daemon is back.
      </Empty>
    );
  }
  return only ? (
    <Empty icon="requests" title="This request no longer waits">
      It was answered, withdrawn or has expired. <Link to={`/history?text=${only}`}>Find it in the history.</Link>
    </Empty>
  ) : (
    <Empty icon="requests" title="Nothing waits for you">
      When an agent tries something that its policy asks about, the request appears here.
    </Empty>
  );
}

export function RequestsPage({ only }: { only: string | undefined }): JSX.Element {
  const isLive = useIsLive();
  const isWanted = (id: string): boolean => only === undefined || id === only;
  // Cards that closed while another page was shown need not keep their position.
  useState(() => cards.set(cards.value.filter(({ closedAt }) => closedAt === undefined)));
  const shown = useStore(cards).filter(({ request }) => isWanted(request.id));
  const waiting = useStore(waitingIds)?.filter(isWanted);
  const loading = waiting?.filter((id) => !shown.some(({ request }) => request.id === id)) ?? [];
  const isSettling = useClosedCardRemoval(only === undefined);
  return (
    <>
      <PageHead
        title={only ? "Request" : "Requests"}
        lead={only ? <Link to="/requests">Show all requests</Link> : "Nothing here runs until a person answers."}
      />
      {shown.map((card) => (
        <RequestCard key={card.request.id} card={card} isReady={isLive && !isSettling} />
      ))}
      {loading.length > 0 && <p class="muted">Examining {plural(loading.length, "request")}…</p>}
      {shown.length === 0 && waiting?.length === 0 && <NoRequests only={only} isLive={isLive} />}
    </>
  );
}
