import { GateError } from "../../common/errors.js";

const ZSH_ENTRY = /^: *\d+:\d+;/;
const FISH_ENTRY = "- cmd: ";
const BASH_TIME = /^#\d{9,}$/;
const ZSH_META = 0x83;
const AUDIT_LINE = /^\{"v":\d+,"seq":/;
const SNIFFED_BYTES = 256;

/** zsh saves some bytes as 0x83 and then the byte with one bit flipped. */
const unmetafied = (bytes: Buffer): Uint8Array =>
  bytes.map((byte, at) => (bytes[at - 1] === ZSH_META ? byte ^ 0x20 : byte)).filter((_, at) => bytes[at] !== ZSH_META);

/** A crash leaves runs of zeros between entries. */
const linesOf = (bytes: Uint8Array): string[] => new TextDecoder().decode(bytes).split(/\r\n?|\n|\0+/);

const fishCommands = (lines: readonly string[]): string[] =>
  lines
    .filter((line) => line.startsWith(FISH_ENTRY))
    .map((line) =>
      line.slice(FISH_ENTRY.length).replace(/\\([n\\])/g, (_, escaped) => (escaped === "n" ? "\n" : "\\")),
    );

/** A backslash at the end of a line encodes a line break in the command. */
const zshCommands = (lines: readonly string[]): string[] =>
  lines
    .join("\n")
    .split(/(?<!\\)\n/)
    .map((entry) => entry.replace(ZSH_ENTRY, "").replaceAll("\\\n", "\n"));

/** Each line is a command, except that the lines between two timestamps form one command. */
function bashCommands(lines: readonly string[]): string[] {
  const entries: string[][] = [];
  let stamped: string[] | undefined;
  for (const line of lines) {
    if (BASH_TIME.test(line)) {
      stamped = [];
      entries.push(stamped);
    } else if (stamped) stamped.push(line);
    else entries.push([line]);
  }
  return entries.map((entry) => entry.join("\n"));
}

/** The commands of a bash, zsh or fish history, oldest first. */
export function historyCommands(fileName: string, bytes: Buffer): string[] {
  // Short runs of zeros among the first characters do not come from a crash.
  if (/[^\0]\0{1,16}[^\0]/.test(bytes.toString("latin1", 0, SNIFFED_BYTES))) {
    throw new GateError("invalid", {
      what: `${fileName} is not a shell history: it is binary, or UTF-16.`,
      next: "Name a history saved as UTF-8. From a database, such as atuin's, export the commands one to a line.",
    });
  }
  const lines = linesOf(bytes);
  if (AUDIT_LINE.test(lines[0] ?? "")) {
    throw new GateError("invalid", { what: `${fileName} is an audit log.`, next: "End its name in .jsonl." });
  }
  const isZsh = /zsh|zhistory|histfile/.test(fileName) || lines.some((line) => ZSH_ENTRY.test(line));
  const isFish = lines[0]?.startsWith(FISH_ENTRY);
  const commands = isFish ? fishCommands(lines) : isZsh ? zshCommands(linesOf(unmetafied(bytes))) : bashCommands(lines);
  return commands.map((command) => command.trim()).filter(Boolean);
}
