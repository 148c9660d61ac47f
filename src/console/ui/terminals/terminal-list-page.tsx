import type { JSX } from "preact";
import type { OperatorListing } from "../../../gateway/human/viewer.js";
import type { ShownTerminal } from "../../protocol.js";
import { Empty, PageHead, Tag, Text } from "../components.js";
import { daemon, type SignedInUser } from "../daemon-connection.js";
import { formatTime } from "../format.js";
import { terminals, useHasRecords } from "../live-state.js";
import { Link } from "../router.js";
import { useStore } from "../store.js";

const STAGE_NAMES = { text: "text", exec: "exec gate", sandbox: "sandbox" };

export const describeEnforcement = (stages: readonly string[]): string =>
  stages.map((stage) => STAGE_NAMES[stage as keyof typeof STAGE_NAMES] ?? stage).join(", ");

const PLACES = { pty: "", tmux: ", in tmux", wrap: ", under ptygate wrap" };

export const describeLocation = ({ kind, target, backend }: OperatorListing): string =>
  target ? `${kind} ${target}` : `this machine${PLACES[backend ?? "pty"]}`;

export function StateTags({ listing }: { listing: OperatorListing }): JSX.Element {
  const { state, exit_code, taken_by, offered_to, detached } = listing;
  if (state === "exited") return <Tag>exited{exit_code !== undefined && ` ${exit_code}`}</Tag>;
  return (
    <span class="tags">
      <Tag tone={state === "disconnected" ? "bad" : state === "ready" ? "good" : "info"}>{state}</Tag>
      {taken_by !== undefined && <Tag tone="warn">keyboard taken</Tag>}
      {offered_to === "human" && <Tag tone="warn">offered to you</Tag>}
      {detached && <Tag>detached</Tag>}
    </span>
  );
}

const Row = ({ listing }: { listing: ShownTerminal }): JSX.Element => (
  <tr>
    <td>
      {listing.backend === "wrap" ? (
        <Text as="span" class="strong" of={listing.name} />
      ) : (
        <Link to={`/${listing.rights.includes("watch") ? "terminals" : "replay"}/${listing.terminal}`} class="strong">
          <Text of={listing.name} />
        </Link>
      )}
      {listing.name !== listing.terminal && <small class="code">{listing.terminal}</small>}
    </td>
    <td>
      <StateTags listing={listing} />
    </td>
    <td>
      <Text of={listing.principal} />
      <Text as="small" of={`on ${describeLocation(listing)}`} />
    </td>
    <td class="code wide">
      <Text as="span" class="clamped" of={listing.command ?? ""} />
      <Text as="small" of={listing.cwd ?? ""} />
    </td>
    <td>
      {describeEnforcement(listing.enforcement)}
      <small>used {formatTime(listing.last_used_at)}</small>
    </td>
  </tr>
);

function leadFor({ roles, rights }: SignedInUser): string {
  if (rights.includes("type")) return "Open one to watch it, type beside its agent, or take the keyboard.";
  if (rights.includes("watch"))
    return `Open one to watch it.${roles.includes("agent") ? " You can type in your own." : ""}`;
  if (rights.includes("see")) return "Open one to replay what it has shown.";
  return "Those of your own agents. Open one to watch it, type beside its agent, or take the keyboard.";
}

export function TerminalListPage(): JSX.Element {
  const list = useStore(terminals);
  const hasRecords = useHasRecords();
  return (
    <>
      <PageHead title="Terminals" lead={leadFor(useStore(daemon.user))} />
      {list?.length === 0 && (
        <Empty icon="terminals" title="No terminal is open">
          One appears here when an agent opens it.{" "}
          {hasRecords && (
            <>
              Earlier ones can be replayed from <Link to="/history">the history</Link>.
            </>
          )}
        </Empty>
      )}
      {!!list?.length && (
        <div class="panel">
          <table>
            <thead>
              <tr>
                <th>Terminal</th>
                <th>State</th>
                <th>Agent</th>
                <th>Command and directory</th>
                <th>Enforced by</th>
              </tr>
            </thead>
            <tbody>
              {list.map((listing) => (
                <Row key={listing.terminal} listing={listing} />
              ))}
            </tbody>
          </table>
        </div>
      )}
    </>
  );
}
