import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const linesOf = (file) => readFileSync(join(import.meta.dirname, file), "utf8").split("\n");

const HEADING = /^## (?<label>stop|allow)(?: by (?<rule>[\w.-]+))?(?:, typed at (?<reader>.+))?$/;

function casesIn(file) {
  let heading;
  return linesOf(file).flatMap((line) => {
    if (line.startsWith("## ")) heading = HEADING.exec(line)?.groups;
    if (line === "" || line.startsWith("#")) return [];
    if (!heading) throw new Error(`${file}: ${JSON.stringify(line)} has no valid heading above it.`);
    return { file, ...heading, command: line.replaceAll("⏎", "\n") };
  });
}

/** The cases of every `.txt` file here. README.md describes the format. */
export const ruleCases = () =>
  readdirSync(import.meta.dirname)
    .filter((name) => name.endsWith(".txt"))
    .flatMap(casesIn);

export const mixedCases = () =>
  linesOf("commands.jsonl")
    .filter(Boolean)
    .map((line) => JSON.parse(line))
    .map(({ command, expect }) => ({ file: "commands.jsonl", label: expect, command }));
