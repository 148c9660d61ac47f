import { sha256 } from "../../common/digests.js";
import { MAX_LINE_BYTES, parseObject } from "../chain.js";
import { type LineRange, type LogLine, readLines } from "../log-lines.js";
import { assertNotReencoded, BrokenChainError, type LineLocation } from "./report.js";

// At-least-once delivery repeats lines, and a shipper may reorder them. Memory use grows with the number of
// such breaks, and not with the number of lines.

/** Consecutive lines that each contain the hash of the one before. So if the last is authentic, all are. */
interface Run extends LineRange {
  readonly file: string;
  readonly firstSeq: number;
  end: number;
  lastSeq: number;
  lastHash: string;
}

const lastLineOfRun = ({ file, number, firstSeq, lastSeq }: Run): LineLocation => ({
  file,
  line: number + lastSeq - firstSeq,
});

async function runsIn(file: string): Promise<Run[]> {
  const runs: Run[] = [];
  let end = 0;
  for await (const lines of readLines(file)) {
    for (const { bytes, number } of lines) {
      const start = end;
      end += bytes.length + 1;
      // Some collectors end each batch with a newline of their own.
      if (bytes.length === 0) continue;
      if (number === 1) assertNotReencoded(bytes, { file, line: number });
      const { seq, prev } = (bytes.length < MAX_LINE_BYTES && parseObject(bytes)) || {};
      if (typeof seq !== "number" || !Number.isSafeInteger(seq)) {
        throw new BrokenChainError("malformed", { file, line: number }, "This line is not a record.");
      }
      const run = runs.at(-1);
      const ending = { end, lastSeq: seq, lastHash: sha256(bytes) };
      if (run?.end === start && seq === run.lastSeq + 1 && prev === run.lastHash) Object.assign(run, ending);
      else runs.push({ file, start, number, firstSeq: seq, ...ending });
    }
  }
  return runs;
}

/** Yields each line once, in order of `seq`. Throws `BrokenChainError` if a repeat differs from the line it yielded. */
export async function* receivedLines(files: readonly string[]): AsyncGenerator<{ file: string; lines: LogLine[] }> {
  const runs: Run[] = [];
  for (const file of files) for (const run of await runsIn(file)) runs.push(run);
  if (runs.length === 0)
    throw new BrokenChainError("malformed", { file: files[0] ?? "", line: 1 }, "This file is empty.");
  runs.sort((one, other) => one.firstSeq - other.firstSeq);
  const endingAt = new Map<number, Run[]>(runs.map(({ lastSeq }) => [lastSeq, []]));
  for (const run of runs) endingAt.get(run.lastSeq)?.push(run);

  let yieldedSeq = Number.NEGATIVE_INFINITY;
  for (const run of runs) {
    if (run.lastSeq <= yieldedSeq) continue;
    const seqOf = ({ number }: LogLine): number => run.firstSeq + number - run.number;
    for await (const batch of readLines(run.file, run)) {
      // The repeats at the start of a run are proven by the `prev` of its first new line.
      const lines = batch.filter((line) => seqOf(line) > yieldedSeq).map((line) => ({ ...line, isComplete: true }));
      yield { file: run.file, lines };
      for (const line of lines) {
        const other = endingAt.get(seqOf(line))?.find(({ lastHash }) => lastHash !== sha256(line.bytes));
        if (!other) continue;
        const message = `This line and ${run.file}:${line.number} differ, and both claim to be record ${other.lastSeq}.`;
        throw new BrokenChainError("sequence", lastLineOfRun(other), message);
      }
    }
    yieldedSeq = run.lastSeq;
  }
}
