import { hunksOf } from "../../common/text/hunks.js";
import { bytesOf, type Item, isExecutable } from "./item.js";

const DIFF_TIMEOUT_MS = 200;

const describe = (item: Item): string =>
  item.kind === "symlink" ? "symlink" : isExecutable(item) ? "executable file" : "file";

function headingOf(before: Item | undefined, after: Item | undefined): string[] {
  if (!before || !after) return [after ? `new ${describe(after)}` : "deleted"];
  return describe(before) === describe(after) ? [] : [`${describe(before)} becomes ${describe(after)}`];
}

/**
 * The hunks of a unified diff. Binary content is shown too, since a shell runs a script with a stray byte in it. A file
 * that becomes executable or changes its type is shown whole. Undefined if `after` has no content to show.
 */
export function diffOf(before: Item | undefined, after: Item | undefined): string | undefined {
  if (after?.kind === "opaque") return undefined;
  const heading = headingOf(before, after);
  const textOf = (item: Item | undefined): string => (item && item.kind !== "opaque" ? bytesOf(item).toString() : "");
  const [old, text] = [after && heading.length > 0 ? "" : textOf(before), textOf(after)];
  // With one side empty, the only hunk's header says nothing.
  const lines = hunksOf(old, text, DIFF_TIMEOUT_MS).slice(old && text ? 0 : 1);
  return [...heading, ...lines.filter((line) => !line.startsWith("\\"))].join("\n");
}
