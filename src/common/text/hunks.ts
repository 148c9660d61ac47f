import { structuredPatch } from "diff";

const NO_NEWLINE = "\\ No newline at end of file";

function prefixedLines(sign: string, text: string): { count: number; lines: string[] } {
  const lines = text.split("\n").map((line) => sign + line);
  const isTerminated = lines.at(-1) === sign;
  if (isTerminated) lines.pop();
  return { count: lines.length, lines: isTerminated ? lines : [...lines, NO_NEWLINE] };
}

/** An empty range is named by the line before it. */
const rangeOf = (start: number, count: number): string => `${count === 0 ? start - 1 : start},${count}`;

/** The hunks of a unified diff. After `timeout` milliseconds, all of `before` is shown as replaced. */
export function hunksOf(before: string, after: string, timeout: number): string[] {
  const patch =
    before && after && timeout > 0 && structuredPatch("", "", before, after, "", "", { context: 3, timeout });
  if (patch) {
    return patch.hunks.flatMap(({ oldStart, oldLines, newStart, newLines, lines }) => [
      `@@ -${rangeOf(oldStart, oldLines)} +${rangeOf(newStart, newLines)} @@`,
      ...lines,
    ]);
  }
  const [removed, added] = [prefixedLines("-", before), prefixedLines("+", after)];
  return [`@@ -${rangeOf(1, removed.count)} +${rangeOf(1, added.count)} @@`, ...removed.lines, ...added.lines];
}
