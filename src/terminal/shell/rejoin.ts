// Restores a persistent terminal's output and its shell's phase from a snapshot of its tmux pane.
import { z } from "zod";
import type { PaneSnapshot } from "../channel.js";
import type { Output } from "../output/output.js";
import { dialectOf } from "./dialects.js";
import { MARKS, parseSavedMark } from "./marks.js";

const noteSchema = z.object({
  dialect: z.enum(["bash", "zsh", "sh"]).default("sh"),
  /** The last `commandEnd` mark that was acknowledged. */
  turn: z.int().default(0),
  image: z.string().optional(),
  /** The command that runs or, with `exitCode`, that ran last. */
  command: z.string().optional(),
  exitCode: z.int().optional(),
});

export type ShellNote = z.infer<typeof noteSchema>;

export interface RejoinPoint {
  readonly note: ShellNote;
  readonly phase: "running" | "ending" | "prompt";
  /** The payload of a `commandEnd` mark for which the shell still waits to be acknowledged. */
  readonly unacknowledgedEnd?: string;
  /** Where the last command's output starts. */
  readonly from: number;
  readonly directory: string;
}

/** What the hooks draw before a command. */
const DRAWN_PROMPT = "agent$ ";
const PIECE_BYTES = 64 * 1024;
const LINES_COMPARED = 3;
const ENDING_MARKS = ["unreadInput", "inputDiscarded", "promptStart"];
const PROMPT_MARKS = ["promptEnd", "mutePrompt", "continuationEnd"];

const noteIn = ({ shell }: PaneSnapshot): ShellNote => noteSchema.safeParse(shell).data ?? noteSchema.parse({});

const inputSchema = z.object({ typist: z.string() });

/** The id of the `InputQueue` that last typed to the running program, if any did. `typist` is its stored name. */
export const lastInputIdIn = ({ input }: PaneSnapshot): string | undefined => inputSchema.safeParse(input).data?.typist;

function afterLines(bytes: Buffer, from: number, count: number): number {
  let at = from;
  for (let line = 0; line < count; line++) at = bytes.indexOf("\n", at) + 1 || bytes.length;
  return at;
}

/** Appends the scrollback to `output`, and returns where the last command's output starts. In doubt, output counts as unread. */
export function replayScrollback(snapshot: PaneSnapshot, output: Output, alreadyRead = ""): number {
  const bytes = Buffer.from(snapshot.scrollback);
  const lines = noteIn(snapshot).command?.split("\n");
  const drawn = lines ? bytes.lastIndexOf(DRAWN_PROMPT + lines[0]?.split("\t")[0]?.slice(0, 40).trimEnd()) : -1;
  const from = drawn < 0 ? 0 : afterLines(bytes, drawn, lines?.length ?? 1);
  const known = alreadyRead.split("\n").slice(0, -1).slice(-LINES_COMPARED).join("\r\n");
  const seen = known.trim() ? bytes.indexOf(`${known}\r\n`, from) : -1;
  const { transcript } = output;
  const start = transcript.end;
  transcript.unread = transcript.lastInput = start + (seen < 0 ? from : seen + Buffer.byteLength(`${known}\r\n`));
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) output.append(bytes.subarray(at, at + PIECE_BYTES));
  return start + from;
}

export function rejoinPointOf(snapshot: PaneSnapshot, nonce: string, from: number): RejoinPoint {
  const note = noteIn(snapshot);
  const mark = parseSavedMark(snapshot.lastMark, nonce) ?? "";
  const common = { note, from, directory: snapshot.directory };
  const name = MARKS[mark.charAt(0)]?.name ?? "";
  const [, turn] = (name === "commandEnd" && /^.[0-9A-F]{16}(\d+);/.exec(mark)) || [];
  if (Number(turn) > note.turn) return { ...common, phase: "running", unacknowledgedEnd: mark.slice(1) };
  if (turn !== undefined || ENDING_MARKS.includes(name)) return { ...common, phase: "ending" };
  // sh does not mark the start of a typed command, so the foreground must be a shell too.
  const isAtPrompt = PROMPT_MARKS.includes(name) && dialectOf(snapshot.foregroundName) !== undefined;
  return { ...common, phase: isAtPrompt ? "prompt" : "running" };
}
