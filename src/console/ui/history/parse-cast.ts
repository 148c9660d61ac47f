// A terminal's recordings and its part of the audit log, on one timeline.

import { recordingStartMs } from "../../../common/recording-start.js";
import type { HistoryEntry } from "../../history/entries.js";
import type { Tone } from "../components.js";
import { daemon } from "../daemon-connection.js";
import { statusOf } from "./history-row.js";

const LONGEST_PAUSE_MS = 2000;
const MAX_MARKS = 1000;
/** A command is recorded before its terminal opens, and an answer may come after the last output. */
const SLACK_MS = 15 * 60_000;

interface Timed {
  /** Wall-clock time. */
  readonly timeMs: number;
  /** Position on the timeline, where long pauses are shortened. */
  atMs: number;
}

export interface Frame extends Timed {
  readonly kind: "start" | "output" | "resize";
  /** For all but output, `COLSxROWS`. */
  readonly text: string;
}

export interface Mark extends Timed {
  readonly tone: Tone;
  readonly label: string;
  readonly text: string;
}

export interface ParsedCast {
  readonly frames: readonly Frame[];
  readonly marks: readonly Mark[];
  readonly lengthMs: number;
  readonly hasMoreMarks: boolean;
}

function parseLine(file: string, line: string): unknown {
  try {
    return JSON.parse(line);
  } catch {
    throw new Error(`${file} is damaged: it has a line that is not asciicast v2.`);
  }
}

async function framesOf(file: string, signal: AbortSignal): Promise<Frame[]> {
  const startMs = recordingStartMs(file);
  const frames: Frame[] = [];
  for (let offset: number | undefined = 0; offset !== undefined && !signal.aborted; ) {
    const part: { lines: readonly string[]; next?: number } = await daemon.call({ op: "recording", file, offset });
    for (const value of part.lines.map((line) => parseLine(file, line))) {
      if (Array.isArray(value)) {
        const [seconds, code, text] = value;
        const kind = code === "o" ? "output" : code === "r" ? "resize" : undefined;
        if (kind) frames.push({ kind, text: String(text), timeMs: startMs + Number(seconds) * 1000, atMs: 0 });
      } else {
        const { width, height } = value as { width: number; height: number };
        frames.push({ kind: "start", text: `${width}x${height}`, timeMs: startMs, atMs: 0 });
      }
    }
    offset = part.next;
  }
  return frames;
}

function marksOf(entry: HistoryEntry): Mark[] {
  const { subject: text, time, answer } = entry;
  if (!text || !(entry.is_command || answer)) return [];
  const [tone, label] = statusOf(entry);
  const mark = { text: text.trimEnd(), timeMs: Date.parse(time), atMs: 0 };
  if (!answer) return [{ ...mark, tone, label }];
  const answered = answer.by ? `by ${answer.by}: ${mark.text}` : mark.text;
  return [
    { ...mark, tone: "warn", label: "asked" },
    { tone, label, text: answered, timeMs: Date.parse(answer.time), atMs: 0 },
  ];
}

/** Marks come from the audit log, where a command's own output cannot imitate an approval. */
export async function loadRecording(terminal: string, signal: AbortSignal): Promise<ParsedCast | undefined> {
  const files = await daemon.call({ op: "recordings", id: terminal });
  const frames = (await Promise.all(files.map((file) => framesOf(file, signal)))).flat();
  const [first, last] = [frames[0], frames.at(-1)];
  if (!first || !last) return undefined;
  const query = { terminal, since: first.timeMs - SLACK_MS, until: last.timeMs + SLACK_MS, limit: 500 };
  const marks: Mark[] = [];
  let cursor: string | undefined;
  do {
    const page = await daemon.call({ op: "history", query: { ...query, cursor } });
    marks.push(...page.entries.flatMap(marksOf));
    cursor = page.cursor;
  } while (cursor && marks.length < MAX_MARKS && !signal.aborted);

  const byTime = (one: Timed, other: Timed): number => one.timeMs - other.timeMs;
  let before: Timed | undefined;
  for (const next of [...frames, ...marks.sort(byTime)].sort(byTime)) {
    next.atMs = before ? before.atMs + Math.min(next.timeMs - before.timeMs, LONGEST_PAUSE_MS) : 0;
    before = next;
  }
  return { frames, marks, lengthMs: Math.ceil(before?.atMs ?? 0), hasMoreMarks: cursor !== undefined };
}
