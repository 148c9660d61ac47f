import { existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { GateError } from "../../common/errors.js";
import { parseObject } from "../chain.js";
import { readLines } from "../log-lines.js";
import { recordingSuffix } from "./recording.js";

const header = z.object({ version: z.literal(2) });
const event = z.tuple([z.number(), z.string(), z.string()]);

/** The newest recording of the terminal with this id, or else the file at this path. */
export function findRecording(directory: string, terminalOrFile: string): string {
  const names = existsSync(directory) ? readdirSync(directory).sort() : [];
  const name = names.findLast((candidate) => candidate.endsWith(recordingSuffix(terminalOrFile)));
  if (name) return join(directory, name);
  if (existsSync(terminalOrFile) && statSync(terminalOrFile).isFile()) return terminalOrFile;
  throw new GateError("not_found", {
    what: `There is no recording of "${terminalOrFile}".`,
    why: `It is neither a file nor the id of a terminal recorded in ${directory}.`,
    next: "`ptygate audit log` shows each terminal's id.",
  });
}

/** What was printed, and when. A last line that is still being written is left out. */
export async function* readRecordedOutput(file: string): AsyncIterable<{ atSeconds: number; text: string }> {
  for await (const lines of readLines(file)) {
    for (const { bytes, number, isComplete } of lines) {
      const value = parseObject(bytes);
      const [atSeconds = 0, code, text = ""] = event.safeParse(value).data ?? [];
      const isValid = number === 1 ? header.safeParse(value).success : code || !isComplete || !bytes.toString().trim();
      if (!isValid) {
        const what = `${file}:${number} is not asciicast v2.`;
        throw new GateError("invalid", { what, next: "Name a terminal's id, or an undamaged .cast file." });
      }
      if (code === "o") yield { atSeconds, text };
    }
  }
}
