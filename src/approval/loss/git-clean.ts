// Counts what `git clean` deletes, by its own dry run.

import { pathIn } from "../../undo/working-directory.js";
import type { GitInvocation } from "./git-invocation.js";
import type { Tally } from "./tally.js";
import { WorkTree } from "./work-tree.js";

const ESCAPES: Readonly<Record<string, string>> = { a: "\x07", b: "\b", t: "\t", n: "\n", v: "\v", f: "\f", r: "\r" };

/** With `core.quotePath` off, only controls, quotes and backslashes are escaped. */
const unquoted = (name: string): string =>
  name.startsWith('"')
    ? name
        .slice(1, -1)
        .replace(/\\([0-7]{3}|.)/g, (_, code: string) =>
          code.length === 3 ? String.fromCharCode(Number.parseInt(code, 8)) : (ESCAPES[code] ?? code),
        )
    : name;

/** The arguments that select files. None of the agent's words can become an option, so the run stays a dry run. */
function selectionOf(command: GitInvocation): string[] {
  return [
    ...["-d", "-x", "-X"].filter((flag) => command.has(flag)),
    ...(command.values("-f", "--force").length > 1 ? ["-ff"] : []),
    ...command.values("-e", "--exclude").map((pattern = "") => `--exclude=${pattern}`),
    "--",
    ...command.operands,
    ...(command.paths ?? []),
  ];
}

export async function countUntracked(cwd: string, command: GitInvocation, tally: Tally, home?: string): Promise<void> {
  const repository = await WorkTree.at(cwd, tally, home);
  const isFullyKnown = command.isFullyKnown && command.subcommand === "clean";
  const selection = isFullyKnown ? selectionOf(command) : ["-dxff", "--", ":/"];
  const printed = await repository?.git(["-c", "core.quotePath=false", "clean", "--dry-run", ...selection], cwd);
  tally.mayBeMore ||= printed === undefined;
  tally.mayBeFewer ||= !isFullyKnown || command.has("-i", "--interactive");
  const listed = [...(printed?.matchAll(/(?<=^|\n)Would remove ([^\n]+)/g) ?? [])];
  try {
    await tally.collect(
      listed.map(([, name = ""]) => pathIn(cwd, unquoted(name).replace(/\/$/, ""))),
      true,
    );
  } finally {
    for (const [path, state] of tally.files) tally.unrestorable.set(path, state);
  }
}
