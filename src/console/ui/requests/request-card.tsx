import type { JSX } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { agentRows, approvalHeading, findingRows } from "../../../approval/display/describe.js";
import { isAccessView } from "../../../approval/display/describe-scope.js";
import { isFullyCovered } from "../../../approval/loss/undo-coverage.js";
import type { ShownRequest } from "../../request-feed.js";
import { Lines, ScrollBox, Text } from "../components.js";
import { formatDuration } from "../format.js";
import { type Card, now } from "../live-state.js";
import { MarkedCommand } from "../marked-command.js";
import { Link } from "../router.js";
import { useStore } from "../store.js";
import { AnswerForm } from "./answer-form.js";

/** A click this soon after a card has appeared or moved was aimed at something else. */
export const SETTLE_MS = 700;

/** Rows that the card shows outside its list of facts. */
const SHOWN_SEPARATELY = ["Agent says", "Last lines", "Unverified", "Requires"];
const AS_CODE =
  /^(Risky part|Directory|Rule|Paths|Keys|Program|Running as|Address|Started by|Command|Arguments|Goes to)$/;
const ORDER = ["Warning", "Risky part", "Why", "Would lose", "Undo"];
const ACCESS_ORDER = ["Warning", "Why", "Program", "Running as", "Command", "Covers", "Scopes"];

/** In a longer command the highlight could be missed or off screen, so "Risky part" is listed as well. */
const SHORT_COMMAND = /^.{0,200}\n?$/;

/** A row without a label continues the previous one. */
function groupedRows(request: ShownRequest): [label: string, texts: string[]][] {
  const omitted = SHORT_COMMAND.test(request.command) ? [...SHOWN_SEPARATELY, "Risky part"] : SHOWN_SEPARATELY;
  const groups = new Map<string, string[]>();
  let last = "";
  for (const [label, text] of [...findingRows(request), ...agentRows(request)]) {
    last = label || last;
    if (text && !omitted.includes(last)) groups.set(last, [...(groups.get(last) ?? []), text]);
  }
  const order = isAccessView(request) ? ACCESS_ORDER : ORDER;
  const rank = (label: string): number => (order.includes(label) ? order.indexOf(label) : order.length);
  return [...groups].sort(([one], [other]) => rank(one) - rank(other));
}

function classOf(label: string, { runs, remote, loss, undo }: ShownRequest): string | undefined {
  const isUnconfined = remote !== undefined || !runs.enforcement.includes("sandbox");
  if (label === "Would lose") return loss.some(({ files, complete }) => files > 0 || !complete) ? "loss alarm" : "loss";
  if (label === "Undo") return undo && isFullyCovered(undo) ? undefined : "alarm";
  if (label === "Warning" || (label === "Runs" && isUnconfined)) return "alarm";
  if (label === "Why") return "strong";
  return AS_CODE.test(label) ? "code" : undefined;
}

const Facts = ({ request }: { request: ShownRequest }): JSX.Element => (
  <dl class="facts">
    {groupedRows(request).map(([label, texts]) => (
      <div key={label}>
        <dt>{label}</dt>
        {texts.map((text) => (
          <dd class={classOf(label, request)}>
            {label === "Terminal" ? (
              <Link to={`/terminals/${request.terminal}`}>
                <Text of={text.replace(`${request.terminal} (${request.terminal})`, `${request.terminal}`)} />
              </Link>
            ) : (
              <Text of={text} />
            )}
          </dd>
        ))}
      </div>
    ))}
  </dl>
);

function Context({ request: { justification, secret, last_lines } }: { request: ShownRequest }): JSX.Element {
  const lines = secret?.last_lines ?? last_lines;
  return (
    <div class="context">
      <h3>The agent's words, not checked</h3>
      <ScrollBox class={justification ? "words" : "words none"} label="The agent's words">
        {justification ? <Text of={justification} /> : "It has given no reason."}
      </ScrollBox>
      {lines && (
        <>
          <h3>The terminal's last lines{secret && !secret.verified && ", unverified"}</h3>
          <ScrollBox class="last-lines" label="The terminal's last lines">
            <pre>
              <Lines of={lines} />
            </pre>
          </ScrollBox>
        </>
      )}
    </div>
  );
}

const Countdown = ({ until }: { until: string }): JSX.Element => (
  <>Expires in {formatDuration((Date.parse(until) - useStore(now)) / 1000)}</>
);

/** The card's height never changes by itself, so no update can move a button. */
export function RequestCard({ card, isReady }: { card: Card; isReady: boolean }): JSX.Element {
  const { request, closedAt } = card;
  const isClosed = closedAt !== undefined;
  // A card whose loss has just changed has to be read again, like a new one.
  const revision = request.loss_serial ?? 0;
  const [settled, setSettled] = useState<number>();
  const isNew = settled !== revision;
  useEffect(() => {
    const timer = setTimeout(setSettled, SETTLE_MS, revision);
    return () => clearTimeout(timer);
  }, [revision]);
  const body = useMemo(
    () => (
      <>
        <MarkedCommand command={request.command} rules={request.rules} />
        <div class="columns">
          <Facts request={request} />
          <Context request={request} />
        </div>
      </>
    ),
    [request],
  );
  return (
    <article class={isClosed ? "request closed" : "request waiting"} aria-label={`Request ${request.id}`}>
      <header>
        <h2>
          <Text as="strong" of={request.principal} /> {approvalHeading(request)}
        </h2>
        <p>
          <code>{request.id}</code>
          <span class="expiry">{isClosed ? "Closed" : <Countdown until={request.expires_at} />}</span>
        </p>
      </header>
      {body}
      <AnswerForm request={request} isClosed={isClosed} isReady={isReady && !isNew} />
    </article>
  );
}
