import { sha256 } from "../../common/digests.js";
import { MAX_LINE_BYTES, parseObject } from "../chain.js";
import { type LineRange, type LogLine, readLines } from "../log-lines.js";
import { assertNotReencoded, BrokenChainError, type LineLocation } from "./report.js";

// Delivery at least once repeats lines, and a shipper may reorder them. What is kept here grows with the number of
// such breaks, and not with the number of lines.

/** Lines that each hold the hash of the one before. So if the last of them is the log's own, all are. */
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

/** Each line once, in order of `seq`. It throws a `BrokenChain` where a repeat differs from the line that it gave. */
export async function* receivedLines(files: readonly string[]): AsyncGenerator<{ file: string; lines: LogLine[] }> {
  const runs: Run[] = [];
  for (const file of files) for (const run of await runsIn(file)) runs.push(run);
  if (runs.length === 0)
    throw new BrokenChainError("malformed", { file: files[0] ?? "", line: 1 }, "This file is empty.");
  runs.sort((one, other) => one.firstSeq - other.firstSeq);
  const endingAt = new Map<number, Run[]>(runs.map(({ lastSeq }) => [lastSeq, []]));
  for (const run of runs) endingAt.get(run.lastSeq)?.push(run);

  let givenSeq = Number.NEGATIVE_INFINITY;
  for (const run of runs) {
    if (run.lastSeq <= givenSeq) continue;
    const seqOf = ({ number }: LogLine): number => run.firstSeq + number - run.number;
    for await (const batch of readLines(run.file, run)) {
      // The repeats at the start of a run are proven by the `prev` of its first new line.
      const lines = batch.filter((line) => seqOf(line) > givenSeq).map((line) => ({ ...line, isWhole: true }));
      yield { file: run.file, lines };
      for (const line of lines) {
        const other = endingAt.get(seqOf(line))?.find(({ lastHash }) => lastHash !== sha256(line.bytes));
        if (!other) continue;
        const message = `This line and ${run.file}:${line.number} differ, and both claim to be record ${other.lastSeq}.`;
        throw new BrokenChainError("sequence", lastLineOfRun(other), message);
      }
    }
    givenSeq = run.lastSeq;
  }
}
