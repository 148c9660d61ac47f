import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { plural } from "../../../common/text/format.js";
import type { OperatorListing } from "../../../gateway/human/viewer.js";
import type { ShownTerminal } from "../../protocol.js";
import type { Rights } from "../../rights.js";
import { Callout, Empty, PageHead, Text } from "../components.js";
import { daemon } from "../daemon-connection.js";
import { cards, terminals, useHasRecords, useIsLive } from "../live-state.js";
import { Link } from "../router.js";
import { type Action, Store, useAction, useStore } from "../store.js";
import { describeEnforcement, describeLocation, StateTags } from "./terminal-list-page.js";
import { TerminalView, type TerminalViewState } from "./terminal-view.js";

const NO_TERMINAL = new Store<TerminalViewState>({});

type ControlsProps = { view: TerminalView; listing: ShownTerminal; action: Action };

function Controls({ view, listing, action }: ControlsProps): JSX.Element {
  const [isConfirming, setConfirming] = useState(false);
  const isDisabled = !useIsLive();
  const { terminal: id, holder, taken_by, state, rights } = listing;
  const mayType = rights.includes("type");
  const kill = (): void => action.run(() => daemon.call({ op: "kill", id }));
  const giveBack = (): void => action.run(() => view.keyboard("give-back"));
  const take = (): void => {
    view.screen.focus();
    action.run(() => view.keyboard("take"));
  };
  if (isConfirming) {
    return (
      <>
        <span>End it, and all that runs in it?</span>
        <button type="button" class="danger" disabled={isDisabled} onClick={kill}>
          End it
        </button>
        <button type="button" onClick={() => setConfirming(false)}>
          Keep it
        </button>
      </>
    );
  }
  return (
    <>
      {/* First, so that an agent which hands over moves no other button. */}
      {mayType && holder === "human" && (
        <button type="button" class="primary" disabled={isDisabled} onClick={giveBack}>
          Give back
        </button>
      )}
      {mayType && taken_by === undefined && state !== "disconnected" && (
        <button type="button" class="primary" disabled={isDisabled} onClick={take}>
          Take over
        </button>
      )}
      {rights.includes("stop") && (
        <button type="button" class="danger" disabled={isDisabled} onClick={() => setConfirming(true)}>
          End terminal
        </button>
      )}
    </>
  );
}

function keyboardText({ state, taken_by, offered_to }: OperatorListing, rights: Rights): string {
  if (state === "exited") return "It has ended.";
  if (state === "disconnected") return "The connection is lost. It keeps running on its host.";
  if (taken_by !== undefined)
    return `${taken_by} has the keyboard. The agent's input is refused until it is given back.`;
  if (!rights.includes("type")) return "You only watch. Typing is for its owner and for admins.";
  if (offered_to === "human") return "The agent has handed it to you, and waits until you give it back.";
  return "The agent has the keyboard. Click the screen to type beside it.";
}

export function TerminalPage({ id }: { id: string }): JSX.Element {
  const box = useRef<HTMLDivElement>(null);
  const [view, setView] = useState<TerminalView>();
  const isLive = useIsLive();
  const action = useAction();
  const { listing: last, notice, error } = useStore(view?.state ?? NO_TERMINAL);
  const listed = useStore(terminals)?.find(({ terminal }) => terminal === id);
  const globalRights = useStore(daemon.user).rights;
  const hasRecords = useHasRecords();
  const rights = listed?.rights ?? globalRights;
  const mayAudit = listed ? rights.includes("audit") : hasRecords;
  const listing = listed ?? (last && { ...last, rights, state: "exited" as const });
  const isLost = listing?.state === "disconnected";
  const waiting = useStore(cards).filter(({ request, closedAt }) => request.terminal === id && closedAt === undefined);

  useLayoutEffect(() => {
    const created = box.current && new TerminalView(id, box.current);
    setView(created ?? undefined);
    return () => created?.screen.dispose();
  }, [id]);
  useEffect(() => (isLive ? view?.start() : undefined), [view, isLive, isLost]);

  useEffect(() => view?.allowTyping(rights.includes("type")), [view, rights]);

  const replay = mayAudit && <Link to={`/replay/${id}`}>Replay</Link>;
  return (
    <>
      <PageHead
        title={<Text of={listing?.name ?? id} />}
        lead={
          listing && (
            <Text
              of={`${listing.principal}, on ${describeLocation(listing)}. Enforced by ${describeEnforcement(listing.enforcement)}.`}
            />
          )
        }
      >
        {view && listing && listing.state !== "exited" && <Controls view={view} listing={listing} action={action} />}
      </PageHead>
      {error && (
        <Empty icon="terminals" title="This terminal cannot be shown">
          <Text of={error} /> {replay && <>What it has shown so far: {replay}</>}
        </Empty>
      )}
      <div class={listing?.taken_by === undefined ? "window" : "window taken"} hidden={!!error}>
        <div class="window-bar">
          {listing && <StateTags listing={listing} />}
          <span class="grow">{listing && <Text of={keyboardText(listing, rights)} />}</span>
          {waiting.length > 0 && (
            <Link to={`/requests/${waiting[0]?.request.id}`} class="tag warn">
              {plural(waiting.length, "request")} waiting
            </Link>
          )}
          {replay}
          {mayAudit && <Link to={`/history?terminal=${id}`}>History</Link>}
        </div>
        <div class="screen">
          <div ref={box} />
        </div>
      </div>
      <Callout of={action.error} />
      <Callout of={notice} tone="warn" />
      {!error && (
        <p class="muted">
          {rights.includes("type") && "What you type is recorded as yours. "}Output here is not redacted, except for
          typed secrets. <kbd>Ctrl</kbd>+<kbd>]</kbd> leaves the screen.
        </p>
      )}
    </>
  );
}
