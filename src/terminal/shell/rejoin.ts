// Works out, from what tmux has kept, what a terminal printed and where its shell stands.
import { z } from "zod";
import type { PaneSnapshot } from "../channel.js";
import type { Output } from "../output/output.js";
import { dialectOf } from "./dialects.js";
import { parseSavedMark } from "./marks.js";

const noteSchema = z.object({
  dialect: z.enum(["bash", "zsh", "sh"]).default("sh"),
  /** The last report that was answered. */
  turn: z.int().default(0),
  image: z.string().optional(),
  /** The command that runs or, with `exitCode`, that ran last. */
  command: z.string().optional(),
  exitCode: z.int().optional(),
});

export type ShellNote = z.infer<typeof noteSchema>;

export interface RejoinPoint {
  readonly note: ShellNote;
  readonly place: "running" | "ending" | "prompt";
  /** That of a command's end, which still awaits its answer. */
  readonly report?: string;
  /** Where the last command's output starts. */
  readonly from: number;
  readonly directory: string;
}

/** What the hooks draw ahead of a command. */
const DRAWN = "agent$ ";
const PIECE_BYTES = 64 * 1024;
const LINES_COMPARED = 3;

const noteIn = ({ shell }: PaneSnapshot): ShellNote => noteSchema.safeParse(shell).data ?? noteSchema.parse({});

const inputSchema = z.object({ typist: z.string() });

/** Who has typed to the program that runs, if anybody has. */
export const lastInputIdIn = ({ input }: PaneSnapshot): string | undefined => inputSchema.safeParse(input).data?.typist;

function afterLines(bytes: Buffer, from: number, count: number): number {
  let at = from;
  for (let line = 0; line < count; line++) at = bytes.indexOf("\n", at) + 1 || bytes.length;
  return at;
}

/** Shows the scrollback, and returns where the last command's output starts. In doubt, output counts as unread. */
export function replayScrollback(remains: PaneSnapshot, output: Output, alreadyRead = ""): number {
  const bytes = Buffer.from(remains.scrollback);
  const lines = noteIn(remains).command?.split("\n");
  const drawn = lines ? bytes.lastIndexOf(DRAWN + lines[0]?.split("\t")[0]?.slice(0, 40).trimEnd()) : -1;
  const from = drawn < 0 ? 0 : afterLines(bytes, drawn, lines?.length ?? 1);
  const known = alreadyRead.split("\n").slice(0, -1).slice(-LINES_COMPARED).join("\r\n");
  const seen = known.trim() ? bytes.indexOf(`${known}\r\n`, from) : -1;
  const { transcript } = output;
  const start = transcript.end;
  transcript.unread = transcript.lastInput = start + (seen < 0 ? from : seen + Buffer.byteLength(`${known}\r\n`));
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) output.append(bytes.subarray(at, at + PIECE_BYTES));
  return start + from;
}

export function rejoinPointOf(remains: PaneSnapshot, nonce: string, from: number): RejoinPoint {
  const note = noteIn(remains);
  const mark = parseSavedMark(remains.lastMark, nonce) ?? "";
  const common = { note, from, directory: remains.directory };
  const [, turn] = /^D[0-9A-F]{16}(\d+);/.exec(mark) ?? [];
  if (Number(turn) > note.turn) return { ...common, place: "running", report: mark.slice(1) };
  if (turn !== undefined || /^[STU]/.test(mark)) return { ...common, place: "ending" };
  // sh does not mark the start of a typed command.
  const isAtPrompt = /^[PQM]$/.test(mark) && dialectOf(remains.foregroundName) !== undefined;
  return { ...common, place: isAtPrompt ? "prompt" : "running" };
}
