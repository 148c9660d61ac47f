import { dirname } from "node:path/posix";
import { hasGap, knownRuns, lastName } from "../../shell/word.js";
import { applicableEntries } from "../analyze/invocation.js";
import type { RequestStep } from "../analyze/step.js";
import type { FileFacts } from "../facts.js";
import { joinNeeds, type Needs } from "../needs.js";
import type { PathUse } from "../paths/place-classifier.js";
import type { NeedsDefinition } from "../rules/rule-schema.js";
import { tablesFor } from "../tables/tables.js";

/** The path that must be writable for `use`. Only a redirect is sure to change a file in place instead of replacing it. */
function writablePathFor({ path, access }: PathUse, { words }: RequestStep, files: FileFacts): string {
  const isRedirect = !words.some(({ text }) => text.endsWith(lastName(path)));
  const kind = hasGap(path) ? "absent" : files.kind(path);
  if (access === "write" && (kind === "folder" || (kind === "file" && isRedirect))) return path;
  let directory = dirname(hasGap(path) ? `${knownRuns(path)[0]}x` : path);
  while (directory !== "/" && files.kind(directory) !== "folder") directory = dirname(directory);
  return directory;
}

/** What `step` needs according to its rule, the tables for its program and wrappers, and the `paths` that it changes. */
export function needsOf(
  step: RequestStep,
  paths: readonly PathUse[],
  files: FileFacts,
  stated?: NeedsDefinition,
): Needs {
  const own = step.scope.host === undefined ? applicableEntries(tablesFor(step.program).needs, step.args) : [];
  const via = step.scope.via.map(tablesFor);
  // Wrappers after the one that connects to another host run there, and need nothing here.
  const last =
    step.scope.host === undefined ? -1 : via.findIndex(({ wrapper }) => wrapper.some(({ remote }) => remote));
  const local = last < 0 ? via : via.slice(0, last + 1);
  const wrappers = local.flatMap(({ needs }) => needs.filter((entry) => !entry.subcommand && !entry.flags));
  const changes = paths.filter((use) => !use.remote && !use.unknown && ["write", "delete"].includes(use.access));
  const changed = changes.map((use) => writablePathFor(use, step, files));
  return joinNeeds([stated ?? {}, { changed }, ...own.map(({ entry }) => entry), ...wrappers]);
}
