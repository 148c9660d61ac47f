import { once } from "node:events";
import { EXIT_FAILED_CHECK } from "./exit-codes.js";
import { printable } from "./text/printable.js";

export const print = (text: string): void => void process.stdout.write(`${text}\n`);

export type OptionalLine = string | false | undefined;

/** Escapes each line, and omits those that are false or undefined. */
export const printLines = (lines: readonly OptionalLine[]): void =>
  print(lines.flatMap((line) => (typeof line === "string" ? printable(line) : [])).join("\n"));

export function printFailure(text: string): void {
  print(text);
  process.exitCode = EXIT_FAILED_CHECK;
}

/** For messages to the human, which stay out of piped output. */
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
