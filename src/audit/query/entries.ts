import { ellipsize } from "../../common/text/format.js";
import type { Decision } from "../../policy/verdict.js";
import {
  conditionsOf,
  DECISIONS,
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
  /** The `seq` of its first record, which is unique within a query. */
  readonly seq: number;
  readonly time: string;
  readonly principal?: string;
  readonly terminal?: string;
  /** The start of what was run or typed, else the tool's name. Not escaped for display. */
  readonly subject?: string;
  /** The strictest among its records. */
  readonly decision?: Decision;
  /** Oldest first, and never empty. */
  readonly records: readonly LogRecord[];
  /** How many programs started without approval and are not among `records`. */
  readonly more_programs: number;
  /** Its request is not among `records`: it is further back than was read, or has been removed. */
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

/** A command's first record: a call, a human's typed line or undo, or a server's start. Not a held call's second decision. */
export const isRequest = (record: LogRecord): boolean =>
  record.type === "input" ||
  record.type === "undo" ||
  record.type === "upstream" ||
  (record.type === "decision" && (record.approval_id === undefined || record.decision === "ask"));

function keysOf({ call, approval_id }: LogRecord): string[] {
  const keys = typeof call === "string" ? [`call ${call}`] : [];
  if (typeof approval_id === "string") keys.push(`approval ${approval_id}`);
  return keys;
}

const firstText = (records: readonly LogRecord[], member: string): string | undefined =>
  records.map((record) => textAt(record, member)).find((text) => text !== undefined);

/** Collects the records of one entry. */
export class EntryBuilder {
  readonly keys = new Set<string>();
  /** Routine exec records, which may be omitted, and all other records. */
  programs: LocatedRecord[] = [];
  others: LocatedRecord[] = [];
  morePrograms = 0;
  /** One bit for each condition of the filter that any of its records has met. */
  metConditions = 0;
  subject: string | undefined;

  get located(): LocatedRecord[] {
    return [...this.others, ...this.programs];
  }

  /** Keeps one if there is no other record, since only a record identifies the command. */
  dropPrograms(): void {
    this.morePrograms += this.programs.splice(this.others.length > 0 ? 0 : 1).length;
  }

  /** Returns and clears the records collected since the last call. */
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

/** Groups records into entries by their `call` and `approval_id`, in whichever direction the log is read. */
export class EntryBuilders {
  /** The builders that have a key, least recently updated first. */
  readonly open = new Set<EntryBuilder>();
  readonly #byKey = new Map<string, EntryBuilder>();
  readonly #conditions: readonly RecordCondition[];
  readonly #programConditions: readonly RecordCondition[];
  readonly #allMet: number;

  constructor(
    filter: LogFilter,
    private readonly maxPrograms: number,
  ) {
    this.#conditions = conditionsOf(filter);
    this.#programConditions = programConditionsOf(filter);
    this.#allMet = (1 << this.#conditions.length) - 1;
  }

  add(located: LocatedRecord): EntryBuilder {
    const { record } = located;
    const keys = keysOf(record);
    const [builder = new EntryBuilder(), other] = keys.flatMap((key) => this.#byKey.get(key) ?? []);
    if (other && other !== builder) this.#merge(builder, other);
    for (const key of keys) this.#register(builder, key);
    this.open.delete(builder);
    if (keys.length > 0) this.open.add(builder);

    for (const [bit, isMet] of this.#conditions.entries()) if (isMet(record)) builder.metConditions |= 1 << bit;
    if (record.type === "decision" || record.type === "input") {
      // A copy, since a slice would keep the whole of a long command in memory.
      const subject = ellipsize(String(record.command ?? record.input ?? record.tool), SUBJECT_CHARS);
      builder.subject = Buffer.from(subject).toString();
    }
    if (!isRoutineExec(record) || this.#programConditions.some((isMet) => isMet(record))) builder.others.push(located);
    else if (builder.programs.length < this.maxPrograms || builder.others.length + builder.programs.length === 0) {
      builder.programs.push(located);
    } else builder.morePrograms++;
    return builder;
  }

  /** Different records may meet different conditions: an answer has no terminal, and a request has no answer. */
  isMatch(builder: EntryBuilder): boolean {
    return builder.metConditions === this.#allMet;
  }

  /** For an entry that matched and has been shown, so that the rest of its command is shown too. */
  remember({ records, subject }: LogEntry): void {
    const builder = Object.assign(new EntryBuilder(), { subject, metConditions: this.#allMet });
    for (const key of records.flatMap(keysOf)) this.#register(builder, key);
    this.open.add(builder);
  }

  forget(builder: EntryBuilder): void {
    this.open.delete(builder);
    for (const key of builder.keys) this.#byKey.delete(key);
  }

  #register(builder: EntryBuilder, key: string): void {
    builder.keys.add(key);
    this.#byKey.set(key, builder);
  }

  #merge(builder: EntryBuilder, other: EntryBuilder): void {
    this.open.delete(other);
    for (const key of other.keys) this.#register(builder, key);
    for (const located of other.others.splice(0)) builder.others.push(located);
    for (const located of other.programs.splice(0)) builder.programs.push(located);
    builder.morePrograms += other.morePrograms;
    builder.metConditions |= other.metConditions;
    builder.subject ??= other.subject;
  }
}
