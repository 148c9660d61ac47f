import { createHash } from "node:crypto";
import { constants } from "node:fs";
import { chmod, open, readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { systemCodeOf } from "../../common/errors.js";
import { recordingStartMs } from "../../common/recording-start.js";
import type { RecordingFile } from "../maintenance-events.js";
import type { AuditLog } from "../write/audit-log.js";
import { recordingEvent, SEALED_MODE } from "./recording.js";

const NAME = /^\d{8}T\d{9}Z-([\w.%-]+)\.cast$/;

export interface StoredRecording {
  readonly file: string;
  readonly terminal: string;
  readonly bytes: number;
  readonly endedMs: number;
  readonly isSealed: boolean;
}

function unlessMissing(error: unknown): undefined {
  if (systemCodeOf(error) !== "ENOENT") throw error;
}

export const recordingNames = async (directory: string): Promise<string[]> =>
  ((await readdir(directory).catch(unlessMissing)) ?? []).filter((name) => name.endsWith(".cast")).sort();

/** Those of `names` that are regular files and follow ptygate's naming scheme. */
export async function storedRecordings(directory: string, names: readonly string[]): Promise<StoredRecording[]> {
  const found: StoredRecording[] = [];
  for (const file of names) {
    const terminal = NAME.exec(file)?.[1];
    if (!terminal) continue;
    const stats = await stat(join(directory, file)).catch(unlessMissing);
    if (!stats?.isFile()) continue;
    // The name is in the log and the file's time is not, so backdating the file cannot get it removed early.
    const startedMs = recordingStartMs(file) || 0;
    const endedMs = Math.max(startedMs, stats.mtimeMs);
    found.push({ file, terminal, bytes: stats.size, endedMs, isSealed: (stats.mode & 0o200) === 0 });
  }
  return found;
}

/** Undefined unless it is a regular file. */
export async function hashRecording(directory: string, file: string): Promise<RecordingFile | undefined> {
  // Opening a pipe would otherwise wait for a writer.
  const handle = await open(join(directory, file), constants.O_RDONLY | constants.O_NONBLOCK).catch(unlessMissing);
  try {
    if (!handle || !(await handle.stat()).isFile()) return undefined;
    const hash = createHash("sha256");
    let bytes = 0;
    for await (const chunk of handle.createReadStream({ autoClose: false }) as AsyncIterable<Buffer>) {
      hash.update(chunk);
      bytes += chunk.length;
    }
    return { file, bytes, sha256: hash.digest("hex") };
  } finally {
    await handle?.close();
  }
}

/** Seals what a crash, a full disk or an earlier release left without a seal. No live terminal may be among `names`. */
export async function sealOrphanedRecordings(
  directory: string,
  names: readonly string[],
  log: AuditLog,
  signal: AbortSignal,
): Promise<void> {
  for (const { file, terminal, isSealed } of await storedRecordings(directory, names)) {
    const contents = isSealed ? undefined : await hashRecording(directory, file);
    if (signal.aborted) return;
    if (!contents) continue;
    log.append(recordingEvent({ state: "found", terminal, ...contents }));
    await chmod(join(directory, file), SEALED_MODE);
  }
}
