import { ellipsize } from "../../common/text/format.js";
import {
  conditionsOf,
  DECISIONS,
  type Decision,
  decisionOf,
  type LogFilter,
  programConditionsOf,
  type RecordCondition,
  textAt,
} from "./filter.js";
import type { LogRecord } from "./read-records.js";
import type { LineSpan } from "./scan.js";

/** One command's request, approval, programs and outcome, or a record that belongs to no command. */
export interface LogEntry {
  /** Of its first record. No two entries of a query share one. */
  readonly seq: number;
  readonly time: string;
  readonly principal?: string;
  readonly terminal?: string;
  /** The start of what was run or typed, else the tool's name. Not made safe to show. */
  readonly subject?: string;
  /** The strictest among its records. */
  readonly decision?: Decision;
  /** Oldest first, and never empty. */
  readonly records: readonly LogRecord[];
  /** Programs that started without a question and are not among `records`. */
  readonly more_programs: number;
  /** Its request is not among `records`: it lies further back than was read, or has been removed. */
  readonly is_partial: boolean;
}

export interface LocatedRecord {
  readonly record: LogRecord;
  readonly span: LineSpan;
}

const SUBJECT_CHARS = 200;

/** One build starts thousands of these. */
export const isRoutineExec = (record: LogRecord): boolean =>
  record.type === "exec" && record.decision === "allow" && !record.approval_id && !record.grant;

/** What a command begins with: a call, a line that a human typed, or a server's start. A held call's second decision only lets it run. */
export const isRequest = (record: LogRecord): boolean =>
  record.type === "input" ||
  record.type === "upstream" ||
  (record.type === "decision" && (record.approval_id === undefined || record.decision === "ask"));

function keysOf({ call, approval_id }: LogRecord): string[] {
  const keys = typeof call === "string" ? [`call ${call}`] : [];
  if (typeof approval_id === "string") keys.push(`approval ${approval_id}`);
  return keys;
}

const firstText = (records: readonly LogRecord[], member: string): string | undefined =>
  records.map((record) => textAt(record, member)).find((text) => text !== undefined);

/** An entry that is still being gathered. */
export class EntryBuilder {
  readonly keys = new Set<string>();
  /** Programs that may be left out, and the other records. */
  programs: LocatedRecord[] = [];
  others: LocatedRecord[] = [];
  morePrograms = 0;
  /** One bit for each condition of the filter that any of its records has met. */
  met = 0;
  subject: string | undefined;

  get located(): LocatedRecord[] {
    return [...this.others, ...this.programs];
  }

  /** Keeps one if there is nothing else, since only a record can tell which command this is. */
  dropPrograms(): void {
    this.morePrograms += this.programs.splice(this.others.length > 0 ? 0 : 1).length;
  }

  /** Hands over what has been gathered since the last time. */
  take(): LogEntry | undefined {
    const records = this.located.map(({ record }) => record).sort((one, other) => one.seq - other.seq);
    const [first] = records;
    if (!first) return undefined;
    const more_programs = this.morePrograms;
    this.programs = [];
    this.others = [];
    this.morePrograms = 0;
    return {
      seq: first.seq,
      time: first.time,
      principal: firstText(records, "principal"),
      terminal: firstText(records, "terminal"),
      subject: this.subject,
      decision: DECISIONS.findLast((decision) => records.some((record) => decisionOf(record) === decision)),
      records,
      more_programs,
      is_partial: this.keys.size > 0 && !isRequest(first),
    };
  }
}

/** Sorts records into threads by their `call` and `approval_id`, in whichever direction the log is read. */
export class EntryBuilders {
  /** Those with a key, the one that has waited longest for a record first. */
  readonly open = new Set<EntryBuilder>();
  readonly #byKey = new Map<string, EntryBuilder>();
  readonly #conditions: readonly RecordCondition[];
  readonly #picking: readonly RecordCondition[];
  readonly #allMet: number;

  constructor(
    filter: LogFilter,
    private readonly maxPrograms: number,
  ) {
    this.#conditions = conditionsOf(filter);
    this.#picking = programConditionsOf(filter);
    this.#allMet = (1 << this.#conditions.length) - 1;
  }

  add(placed: LocatedRecord): EntryBuilder {
    const { record } = placed;
    const keys = keysOf(record);
    const [thread = new EntryBuilder(), other] = keys.flatMap((key) => this.#byKey.get(key) ?? []);
    if (other && other !== thread) this.#merge(thread, other);
    for (const key of keys) this.#file(thread, key);
    this.open.delete(thread);
    if (keys.length > 0) this.open.add(thread);

    for (const [bit, isMet] of this.#conditions.entries()) if (isMet(record)) thread.met |= 1 << bit;
    if (record.type === "decision" || record.type === "input") {
      // A copy, since a slice would keep the whole of a long command in memory.
      const subject = ellipsize(String(record.command ?? record.input ?? record.tool), SUBJECT_CHARS);
      thread.subject = Buffer.from(subject).toString();
    }
    if (!isRoutineExec(record) || this.#picking.some((isMet) => isMet(record))) thread.others.push(placed);
    else if (thread.programs.length < this.maxPrograms || thread.others.length + thread.programs.length === 0) {
      thread.programs.push(placed);
    } else thread.morePrograms++;
    return thread;
  }

  /** Each condition may be met by another of its records: an answer names no terminal, and a request no answer. */
  isMatch(thread: EntryBuilder): boolean {
    return thread.met === this.#allMet;
  }

  /** For an entry that matched and has been shown, so that the rest of its command is shown too. */
  remember({ records, subject }: LogEntry): void {
    const thread = Object.assign(new EntryBuilder(), { subject, met: this.#allMet });
    for (const key of records.flatMap(keysOf)) this.#file(thread, key);
    this.open.add(thread);
  }

  forget(thread: EntryBuilder): void {
    this.open.delete(thread);
    for (const key of thread.keys) this.#byKey.delete(key);
  }

  #file(thread: EntryBuilder, key: string): void {
    thread.keys.add(key);
    this.#byKey.set(key, thread);
  }

  #merge(thread: EntryBuilder, other: EntryBuilder): void {
    this.open.delete(other);
    for (const key of other.keys) this.#file(thread, key);
    for (const placed of other.others.splice(0)) thread.others.push(placed);
    for (const placed of other.programs.splice(0)) thread.programs.push(placed);
    thread.morePrograms += other.morePrograms;
    thread.met |= other.met;
    thread.subject ??= other.subject;
  }
}
