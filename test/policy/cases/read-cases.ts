import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const HEADING = /^## (?<heading>(?<label>stop|allow)(?: by (?<rule>[\w.-]+))?(?:, typed at (?<reader>.+))?)$/;

const linesOf = (file) =>
  readFileSync(join(import.meta.dirname, file), "utf8")
    .split("\n")
    .filter(Boolean);

function groupsIn(file) {
  const groups = [];
  for (const line of linesOf(file).filter((one) => !one.startsWith("# "))) {
    const heading = HEADING.exec(line)?.groups;
    if (heading) groups.push({ file, ...heading, commands: [] });
    else if (line.startsWith("#") || groups.length === 0) throw new Error(`${file}: expected a heading, not ${line}`);
    else groups.at(-1).commands.push(line.replaceAll("⏎", "\n"));
  }
  return groups;
}

/** One group for each heading of each `.txt` file here. README.md describes the format. */
export const caseGroups = () =>
  readdirSync(import.meta.dirname)
    .filter((name) => name.endsWith(".txt"))
    .flatMap(groupsIn);

export const mixedCases = () => linesOf("commands.jsonl").map((line) => JSON.parse(line));
