import type { Locations } from "../../common/locations.js";
import { plural } from "../../common/text/format.js";
import { parseObject } from "../chain.js";
import { linesAfter, linesBefore, type StoredLine } from "../query/scan.js";
import { type ForwardPosition, readForwardPosition } from "./forward-position.js";

export interface ForwardingStatus extends Pick<ForwardPosition, "seq" | "missed" | "sent_at" | "error" | "warnings"> {
  /** The origin of its URL. */
  readonly collector: string;
  /** Records in the log that it has not accepted yet. */
  readonly behind: number;
}

async function firstSeqIn(batches: AsyncIterable<StoredLine[]>): Promise<number> {
  for await (const lines of batches) {
    for (const { bytes } of lines) {
      const seq = parseObject(bytes)?.seq;
      if (typeof seq === "number") return seq;
    }
  }
  return 0;
}

/** Reads only files, so it works without a daemon. Undefined while the log is not forwarded. */
export async function forwardingStatus(locations: Locations): Promise<ForwardingStatus | undefined> {
  const position = readForwardPosition(locations);
  if (!position?.is_on) return undefined;
  const { origin, seq, missed, sent_at, error, warnings } = position;
  const oldest = await firstSeqIn(linesAfter(locations.audit));
  const newest = await firstSeqIn(linesBefore(locations.audit));
  const behind = Math.max(0, newest - Math.max(seq, oldest - 1));
  return { collector: origin, seq, behind, missed, sent_at, error, warnings };
}

/** The lines are not escaped for display. */
export const describeForwarding = (state: ForwardingStatus): string[] =>
  [
    `The audit log goes to ${state.collector}, which is ${plural(state.behind, "record")} behind.`,
    state.sent_at ? `It took record ${state.seq} at ${state.sent_at}.` : "It has taken nothing yet.",
    state.error && `FAILING since ${state.error.since}. ${state.error.message}`,
    state.missed > 0 && `Records that left the log before they were sent: ${state.missed}.`,
    ...state.warnings.map((warning) => `Warning: ${warning}`),
  ].filter((line) => typeof line === "string");
