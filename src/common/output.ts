import { once } from "node:events";
import { printable } from "./text/printable.js";

export const print = (text: string): void => void process.stdout.write(`${text}\n`);

/** For the human, beside what may be piped on. */
export const printStderr = (...lines: string[]): void =>
  void process.stderr.write(`${lines.map(printable).join("\n")}\n`);

/** Waits for a slow reader, so that long output does not pile up in memory. */
export async function writeStdout(data: string | Buffer): Promise<void> {
  if (data.length > 0 && !process.stdout.write(data)) await once(process.stdout, "drain");
}

/** JSON escapes the C0 controls only. DEL, the C1 controls and direction marks would still reach a terminal. */
export function safeJson(value: unknown, indent?: number): string {
  const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value, null, indent).replace(/[\x7f-\x9f\p{Bidi_Control}]/gu, escaped);
}

export const printJson = (value: unknown): void => print(safeJson(value, 2));
