import { join } from "node:path";
import { linesOfFile } from "../../audit/query/scan.js";
import { recordingSuffix } from "../../audit/recording/recording.js";
import { recordingNames } from "../../audit/recording/recording-files.js";
import { GateError } from "../../common/errors.js";

const PART_BYTES = 512 * 1024;

export interface RecordingPart {
  /** Of asciicast v2. */
  readonly lines: readonly string[];
  /** Absent at the end. */
  readonly next?: number;
}

/** Oldest first. A terminal that has outlived a daemon has several. */
export const recordingsOf = async (folder: string, terminal: string): Promise<string[]> =>
  (await recordingNames(folder)).filter((name) => name.endsWith(recordingSuffix(terminal)));

export const unknownRecording = (): GateError =>
  new GateError("not_found", { what: "There is no such recording.", next: "Retention may have removed it." });

export async function recordingPart(
  folder: string,
  file: string,
  offset: number,
  until = Number.POSITIVE_INFINITY,
): Promise<RecordingPart> {
  if (!(await recordingNames(folder)).includes(file)) throw unknownRecording();
  const lines: string[] = [];
  for await (const batch of linesOfFile(join(folder, file), offset)) {
    for (const { bytes, end } of batch) {
      if (end > until) return { lines };
      lines.push(bytes.toString());
      if (end - offset >= PART_BYTES) return { lines, next: end };
    }
  }
  return { lines };
}
