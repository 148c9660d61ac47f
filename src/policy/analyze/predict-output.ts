import { FETCHED, isUnknown, NAME, SOME, unknownFrom, type Word, withPatterns } from "../../shell/word.js";
import { pathBelow } from "./find-command.js";
import { applicableEntries, type Invocation } from "./invocation.js";

export interface PredictionInputs {
  readonly workspace: string;
  readonly stdin: string | undefined;
  /** The arguments that the program reads, and what the line has written to those files. */
  readonly read: readonly Word[];
  readonly contents: readonly string[];
  isFile(word: Word): boolean;
}

/** What a program prints, as far as the tables say. */
export function predictOutput(
  { tables, args }: Invocation,
  { workspace, stdin, read, contents, isFile }: PredictionInputs,
): string {
  if (applicableEntries(tables.downloader, args).length > 0) return FETCHED;
  const downloaded = contents.find((content) => content.includes(FETCHED));
  const unknown = unknownFrom(stdin, downloaded);
  const entry = applicableEntries(tables.output, args)[0]?.entry;
  if (!entry) return unknown;
  if (entry.passes) {
    const files = read.filter(({ text }) => text !== "-");
    const text = files.length === 0 ? stdin : contents.length === files.length ? contents.join("") : undefined;
    // A filter may turn any text into any other, but a filtered list of paths is still a list of paths.
    return text !== undefined && (entry.passes === "all" || (text.includes(SOME) && !isUnknown(text))) ? text : unknown;
  }
  const listed = entry.lists
    ? withPatterns(read.map((word) => (word.pattern || isFile(word) ? word : { text: pathBelow(word.text) })))
    : [];
  const printed = entry.prints
    ?.replaceAll("**", SOME)
    .replaceAll("*", NAME)
    .replace("{workspace}", () => workspace);
  const lines = [...new Set(listed), ...(printed === undefined ? [] : [printed])];
  return lines.length > 0 ? `${lines.join("\n")}\n` : unknown;
}
