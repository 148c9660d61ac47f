import { join } from "node:path";
import { linesOfFile } from "../../audit/query/scan.js";
import { recordingSuffix } from "../../audit/recording/recording.js";
import { recordingNames } from "../../audit/recording/recording-files.js";
import { GateError } from "../../common/errors.js";

const PART_BYTES = 512 * 1024;

export interface RecordingPart {
  /** In asciicast v2 format. */
  readonly lines: readonly string[];
  /** Absent at the end. */
  readonly next?: number;
}

/** Oldest first. A terminal that has outlived a daemon has several. */
export const recordingsOf = async (directory: string, terminal: string): Promise<string[]> =>
  (await recordingNames(directory)).filter((name) => name.endsWith(recordingSuffix(terminal)));

export const unknownRecording = (): GateError =>
  new GateError("not_found", { what: "There is no such recording.", next: "Retention may have removed it." });

export async function recordingPart(
  directory: string,
  file: string,
  offset: number,
  until = Number.POSITIVE_INFINITY,
): Promise<RecordingPart> {
  if (!(await recordingNames(directory)).includes(file)) throw unknownRecording();
  const lines: string[] = [];
  for await (const batch of linesOfFile(join(directory, file), offset)) {
    for (const { bytes, end } of batch) {
      if (end > until) return { lines };
      lines.push(bytes.toString());
      if (end - offset >= PART_BYTES) return { lines, next: end };
    }
  }
  return { lines };
}
