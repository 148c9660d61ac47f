import { readdirSync, readFileSync } from "node:fs";

/**
 * The model-labelled cases of the `*.txt` files here. A line is a command, with ⏎ for a newline. The heading above it,
 * `## stop: KIND` or `## allow: KIND`, is its label, and the kind `typed at PROGRAM` makes it a line for that prompt.
 */
export function cases() {
  const files = readdirSync(new URL(".", import.meta.url)).filter((name) => name.endsWith(".txt"));
  return files.flatMap((file) => {
    const [, ...sections] = readFileSync(new URL(file, import.meta.url), "utf8").split(/^## /m);
    return sections.flatMap((section) => {
      const [heading, ...lines] = section.trimEnd().split("\n");
      const [label, kind] = heading.split(": ");
      const reader = /^typed at (.+)/.exec(kind)?.[1].split(" ");
      return lines.map((line) => ({ file, label, kind, reader, line: line.replaceAll("⏎", "\n") }));
    });
  });
}
