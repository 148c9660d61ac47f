import { SYSTEM_PATH } from "../../common/locations.js";
import type { LossExtent } from "../../policy/loss-target.js";
import { hasGap } from "../../shell/word.js";
import { pathIn } from "../../undo/working-directory.js";
import type { Tally } from "./tally.js";

type FindExtent = Extract<LossExtent, { kind: "find" }>;

// The dry run is outside the sandbox, so only these primaries are allowed: they write nothing and start nothing.
const PLAIN =
  /^([()!,]|-(not|a|and|o|or|true|false|prune|empty|depth|xdev|mount|daystart|follow|no(user|group|leaf)|executable|readable|writable))$/;
const WITH_VALUE =
  /^-(i?(l?name|path|wholename|regex)|regextype|x?type|size|perm|user|group|[ug]id|[acm](time|min)|[ac]?newer|newer[acm][acmt]|m(ax|in)depth|links|inum|samefile)$/;
const ALWAYS_TRUE = /^-(print0?|ls|delete)$/;

/** The same search, printing what it would have acted on. Undefined if it has a primary that is not allowed. */
function dryRunOf({ args, action: [from, to] }: FindExtent): string[] | undefined {
  if (args.some(hasGap)) return undefined;
  let at = 0;
  while (/^-[HLP]$/.test(args[at] ?? "")) at++;
  const options = args.slice(0, at);
  while (at < args.length && !/^(-|[(!]$)/.test(args[at] ?? "")) at++;
  const roots = args.slice(options.length, at);
  const words = [...options, ...(roots.length > 0 ? roots : ["."]), ...(args.includes("-delete") ? ["-depth"] : [])];
  for (; at < args.length; at++) {
    const word = args[at] ?? "";
    if (at === from) {
      words.push("-print0");
      at = to - 1;
    } else if (PLAIN.test(word)) words.push(word);
    else if (ALWAYS_TRUE.test(word)) words.push("-true");
    else if (WITH_VALUE.test(word) && at + 1 < args.length) words.push(word, args[++at] ?? "");
    else return undefined;
  }
  return words;
}

/** The paths that a `find` would act on. Undefined if that cannot be found out without side effects. */
export async function dryRunFind(search: FindExtent, tally: Tally): Promise<string[] | undefined> {
  const args = dryRunOf(search);
  const printed = args && (await tally.output("find", args, search.cwd, { PATH: SYSTEM_PATH, LC_ALL: "C.UTF-8" }));
  return printed
    ?.split("\0")
    .slice(0, -1)
    .map((path) => (path.startsWith("/") ? path : pathIn(search.cwd, path)));
}
