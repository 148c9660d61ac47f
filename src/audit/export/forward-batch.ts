import { basename } from "node:path";
import { sha256 } from "../../common/digests.js";
import { NEWLINE, parseObject } from "../chain.js";
import { endOf, existingLogFiles, type LogPosition, lineAt, linesAfter, type StoredLine } from "../query/scan.js";
import type { ForwardPosition } from "./forward-position.js";

interface Batch {
  /** Complete lines, byte for byte as stored. */
  readonly body: Buffer;
  readonly records: number;
  /** Whether more records are waiting. */
  readonly isFull: boolean;
  /** The forwarding position once the collector has accepted this batch. */
  readonly after: Pick<ForwardPosition, "seq" | "line" | "missed">;
}

const LINE_END = Buffer.of(NEWLINE);

/** If the last line sent has changed, its file is sent again. If that file is gone, the whole remaining log is sent. */
async function resumeAt(log: string, { line }: ForwardPosition): Promise<LogPosition | undefined> {
  const files = existingLogFiles(log);
  if (!line || !files.some((path) => basename(path) === line.file)) return undefined;
  const stored = await lineAt(files, line);
  return stored && sha256(stored.bytes) === line.sha256 ? endOf(line) : { file: line.file, offset: 0 };
}

/** The records after `position`, up to `maxBytes`. A longer record is sent alone. */
export async function nextBatch(log: string, position: ForwardPosition, maxBytes: number): Promise<Batch | undefined> {
  let { seq, missed } = position;
  const parts: Buffer[] = [];
  let bytes = 0;
  let last: StoredLine | undefined;

  function batch(isFull: boolean): Batch | undefined {
    if (!last) return undefined;
    const line = { file: last.file, start: last.start, end: last.end, sha256: sha256(last.bytes) };
    return { body: Buffer.concat(parts), records: parts.length / 2, isFull, after: { seq, line, missed } };
  }

  for await (const lines of linesAfter(log, await resumeAt(log, position))) {
    for (const line of lines) {
      const next = parseObject(line.bytes)?.seq;
      // A collector would refuse a damaged line for ever. Verifying its copy reveals the gap.
      if (typeof next !== "number" || !Number.isSafeInteger(next) || next < 1) continue;
      bytes += line.end - line.start;
      if (last && bytes > maxBytes) return batch(true);
      if (seq > 0) missed += Math.max(0, next - seq - 1);
      seq = next;
      last = line;
      parts.push(line.bytes, LINE_END);
    }
  }
  return batch(false);
}
