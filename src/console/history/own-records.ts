// The log and the recordings, for someone who may read only those of their own agents.
import { randomUUID } from "node:crypto";
import type { LogEntry } from "../../audit/query/entries.js";
import { textAt } from "../../audit/query/filter.js";
import { type Query, queryLog } from "../../audit/query/query-log.js";
import { parseRecord } from "../../audit/query/read-records.js";
import { linesAfter } from "../../audit/query/scan.js";
import { linesAround, MARGIN_MS } from "../../audit/query/time-range.js";
import { storedRecordings } from "../../audit/recording/recording-files.js";
import { GateError } from "../../common/errors.js";
import type { Locations } from "../../common/locations.js";
import { recordingStartMs } from "../../common/recording-start.js";
import { may, type Person } from "../../identity/roles.js";
import { type HistoryPage, PAGE_BYTES, toHistoryEntry } from "./entries.js";
import { type RecordingPart, recordingPart, recordingsOf, unknownRecording } from "./recordings.js";

const MAX_OPEN_SEARCHES = 4;

interface Search {
  /** Found, but not yet sent to the page. */
  readonly entries: readonly LogEntry[];
  readonly cursor: string | undefined;
}

export class OwnRecords {
  readonly #searches = new Map<string, Search>();
  /** Each recording's size when its ownership was checked. A live terminal could change owner later. */
  readonly #recordingBytes = new Map<string, number>();

  constructor(
    private readonly locations: Locations,
    private readonly person: Person,
  ) {}

  /**
   * The log's cursor, or the point where a full page ends, would reveal whether other people's records match the
   * search. So each page reads a fixed number of bytes, and the browser gets only a handle to the cursor.
   */
  async history({ cursor: handle, limit = 50, ...filter }: Query, signal: AbortSignal): Promise<HistoryPage> {
    let search = handle === undefined ? undefined : this.#searches.get(handle);
    if (handle !== undefined && !search) {
      throw new GateError("stale", { what: "This search is no longer open.", next: "Press Refresh." });
    }
    if (!search?.entries.length) {
      const query = { ...filter, cursor: search?.cursor, limit: Number.POSITIVE_INFINITY };
      const { entries, cursor } = await queryLog(this.locations.audit, query, { signal, maxBytes: PAGE_BYTES });
      const isOwn = ({ records }: LogEntry): boolean =>
        this.#areOwn(records.flatMap((one) => textAt(one, "principal") ?? []));
      search = { entries: entries.filter(isOwn), cursor };
    }
    const rest = { ...search, entries: search.entries.slice(limit) };
    const cursor = rest.entries.length > 0 || rest.cursor !== undefined ? this.#saveSearch(rest) : undefined;
    return { entries: search.entries.slice(0, limit).map(toHistoryEntry), cursor, unreadable: 0 };
  }

  /** Ownership comes from the audit log: a recording names no owner, and its terminal may have been someone else's. */
  async recordings(terminal: string, signal: AbortSignal): Promise<string[]> {
    const directory = this.locations.recordings;
    const own: string[] = [];
    for (const { file, bytes, endedMs } of await storedRecordings(directory, await recordingsOf(directory, terminal))) {
      if (!this.#areOwn(await this.#ownersOf(terminal, recordingStartMs(file), endedMs, signal))) continue;
      this.#recordingBytes.set(file, bytes);
      own.push(file);
    }
    return own;
  }

  async recording(file: string, offset: number): Promise<RecordingPart> {
    const bytes = this.#recordingBytes.get(file);
    if (bytes === undefined) throw unknownRecording();
    return recordingPart(this.locations.recordings, file, offset, bytes);
  }

  #areOwn(principals: readonly string[]): boolean {
    return principals.length > 0 && principals.every((principal) => may(this.person, "audit", principal));
  }

  #saveSearch(search: Search): string {
    const handle = randomUUID();
    const [oldest = ""] = this.#searches.set(handle, search).keys();
    if (this.#searches.size > MAX_OPEN_SEARCHES) this.#searches.delete(oldest);
    return handle;
  }

  async #ownersOf(terminal: string, fromMs: number, untilMs: number, signal: AbortSignal): Promise<string[]> {
    const log = this.locations.audit;
    const owners = new Set<string>();
    for await (const lines of linesAfter(log, (await linesAround(log, fromMs - MARGIN_MS)).before)) {
      signal.throwIfAborted();
      for (const { bytes } of lines) {
        const record = bytes.includes(terminal) ? parseRecord(bytes) : undefined;
        // Only these record types establish ownership. Any tool call can name any terminal.
        const isOwnership = record?.terminal === terminal && ["terminal", "holding"].includes(record.type);
        if (isOwnership) owners.add(textAt(record, "principal") ?? "");
      }
      const last = lines.at(-1);
      if (Date.parse((last && parseRecord(last.bytes)?.time) ?? "") > untilMs + MARGIN_MS) break;
    }
    return [...owners];
  }
}
