import { asKnownRecord, parseRecord } from "../../audit/query/read-records.js";
import { linesBefore } from "../../audit/query/scan.js";
import { DAY_MS } from "../../common/timers.js";

const PERIOD_MS = 30 * DAY_MS;
/** About a second of reading. */
const MAX_BYTES = 128 * 1024 * 1024;

/** Lines without this key, which are most lines, are not parsed. */
const APPROVAL_ID_KEY = Buffer.from('"approval_id"');

interface AskCount {
  readonly rule: string;
  asked: number;
  approved: number;
  denied: number;
}

export interface AskCounts {
  /** Sorted by `asked`, highest first. */
  readonly rules: readonly AskCount[];
  /** How far back the log was read. */
  readonly since?: string;
}

/** Counts how often each rule has asked for approval recently, and how humans answered. */
export async function countAsks(
  log: string,
  isVisible: (principal: string) => boolean,
  signal: AbortSignal,
): Promise<AskCounts> {
  const earliest = new Date(Date.now() - PERIOD_MS).toISOString();
  const counts = new Map<string, AskCount>();
  const answers = new Map<string, string>();
  const counted = new Set<string>();
  let since: string | undefined;
  let bytesRead = 0;
  for await (const lines of linesBefore(log)) {
    signal.throwIfAborted();
    for (const { bytes } of lines) {
      bytesRead += bytes.length;
      const found = bytes.includes(APPROVAL_ID_KEY) ? parseRecord(bytes) : undefined;
      const record = found && found.time >= earliest ? asKnownRecord(found) : undefined;
      if (record?.type === "approval") answers.set(record.approval_id, record.state);
      if (!record || !("decision" in record)) continue;
      const { decision, approval_id, rules } = record;
      if (decision !== "ask" || !approval_id || !isVisible(record.principal) || counted.has(approval_id)) continue;
      counted.add(approval_id);
      const answer = answers.get(approval_id);
      for (const rule of new Set(rules.filter((match) => match.decision === "ask").map(({ id }) => id))) {
        const count = counts.get(rule) ?? { rule, asked: 0, approved: 0, denied: 0 };
        counts.set(rule, count);
        count.asked++;
        if (answer === "approved" || answer === "denied") count[answer]++;
      }
    }
    const oldest = lines.at(-1);
    since = (oldest && parseRecord(oldest.bytes)?.time) ?? since;
    if (bytesRead >= MAX_BYTES || (since && since < earliest)) break;
  }
  const rules = [...counts.values()].sort((one, other) => other.asked - one.asked);
  return { rules, since: since && since < earliest ? earliest : since };
}
