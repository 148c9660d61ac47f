import type { Budget } from "../../shell/budget.js";
import { outlineOf } from "../../shell/pathname-globs.js";
import { hasGap, isUnknown, type Listing, SOME, UNKNOWN, type Word } from "../../shell/word.js";

/** What a `find` command line does. */
export interface FindCommand {
  readonly roots: readonly Word[];
  /** Files that it writes, or changes without loss. */
  readonly writes: readonly Word[];
  readonly deletes: readonly Word[];
  /** Each `-exec` command, with a pattern of the results in place of `{}`. */
  readonly commands: readonly (readonly Word[])[];
  readonly output: string;
  /** Its own arguments, without the `-exec` commands. */
  readonly own: readonly Word[];
}

const NARROWS =
  /^-(i?name|i?path|i?regex|i?wholename|i?lname|[acmB](time|min|newer)|newer\w*|size|empty|perm|user|group|[ug]id|nouser|nogroup|inum|samefile|links|maxdepth|executable|exec|execdir)$/;

export const pathBelow = (root: string, name = SOME): string => `${root.replace(/\/$/, "")}/${SOME}/${name}`;

/** Name patterns of which every file that passes `tests` matches one. Undefined if any name could pass. */
function namesOf(tests: readonly string[], budget: Budget): string[] | undefined {
  const names: string[] = [];
  let name: string | undefined;
  let prunes = false;
  for (const [at, test] of [...tests, "-o"].entries()) {
    const negated = /^(!|-not)$/.test(tests[at - 1] ?? "");
    if (test === "," || (test === "(" && negated)) return undefined;
    const value = tests[at + 1];
    if (test === "-name" && !negated) name = value;
    else if (test === "-iname" && !negated) name = value?.toLowerCase();
    else if (test === "-path" && !negated) name ??= value?.replace(/^[.*]\//, "");
    else if (test === "-prune") prunes = at < tests.length - 1 && /^-or?$/.test(tests[at + 1] ?? "");
    else if (/^-or?$/.test(test)) {
      if (!prunes && (name === undefined || hasGap(name) || /^\/|(^|\/)\.{1,2}(\/|$)/.test(name))) return undefined;
      if (!prunes && name !== undefined) names.push(outlineOf(name));
      [name, prunes] = [undefined, false];
    }
  }
  return budget.exceeds("findNames", names.length) ? undefined : names;
}

/** Deleting empty files and directories loses nothing. */
const findsOnlyEmpty = (tests: readonly string[]): boolean =>
  tests.includes("-empty") && /^( -(empty|depth|print|xdev|type \w|(min|max)depth \d+))+$/.test(` ${tests.join(" ")}`);

export function parseFind(words: readonly Word[], budget: Budget): FindCommand {
  const texts = words.map((word) => word.text);
  let at = 0;
  while (/^-([HLPEXdsx]+|O\d|D|f|-)$/.test(texts[at] ?? "")) at += texts[at] === "-D" ? 2 : 1;
  const start = at;
  while (at < texts.length && !/^(-.|[(!]$)/.test(texts[at] ?? "")) at++;
  const given = at > start ? words.slice(start, at) : [{ text: "." }];
  const roots = texts.includes("-files0-from") ? [{ text: UNKNOWN }] : given;
  const own = words.slice(0, at);
  const tests: string[] = [];

  const found = (): Word[] => {
    budget.spend(tests.length + 32 * roots.length);
    const names = namesOf(tests, budget) ?? [SOME];
    budget.spend(8 * roots.length * (names.length - 1));
    const narrowed = tests.some((test) => NARROWS.test(test)) && !tests.join(" ").includes("-maxdepth 0");
    return roots.flatMap(({ text }) => [
      ...(narrowed ? [] : [{ text }]),
      ...names.map((name) => ({ text: pathBelow(text, name) })),
    ]);
  };

  const listingOf = (from: number, to: number): Listing => ({ kind: "find", args: texts, action: [from, to] });

  const [writes, deletes, commands]: [Word[], Word[], Word[][]] = [[], [], []];
  const printed: Word[] = [];
  for (; at < words.length; at++) {
    const text = texts[at] ?? "";
    own.push(words[at] as Word);
    // An unknown word in an action's position may be `-delete`.
    if (text === "-delete") {
      const listing = listingOf(at, at + 1);
      for (const word of found()) (findsOnlyEmpty(tests) ? writes : deletes).push({ ...word, listing });
    } else if (/^-print0?$/.test(text)) for (const word of found()) printed.push(word);
    else if (isUnknown(text.charAt(0)) && !texts[at - 1]?.startsWith("-")) deletes.push({ text: UNKNOWN });
    else if (/^-(fprint[0f]?|fls)$/.test(text)) writes.push(words[at + 1] ?? { text: "" });
    else if (/^-(exec|ok)(dir)?$/.test(text)) {
      const from = ++at;
      while (at < words.length && texts[at] !== ";" && !(texts[at] === "+" && texts[at - 1] === "{}")) at++;
      const command = words.slice(from, at);
      const listing = listingOf(from - 1, at + 1);
      for (const item of found()) {
        budget.spend(
          command.reduce(
            (units, word) => units + 8 + word.text.length * (word.text.includes("{}") ? item.text.length >> 1 : 0),
            0,
          ),
        );
        commands.push(
          command.map((word) =>
            word.text === "{}" ? { ...item, listing } : { ...word, text: word.text.replaceAll("{}", () => item.text) },
          ),
        );
      }
    }
    tests.push(text);
  }
  const listed = (printed.length > 0 ? printed : found()).filter(
    ({ text }) => text.includes(SOME) || !tests.includes("-type"),
  );
  const printsPaths = commands.length === 0 && !tests.some((test) => /^-(printf|ls)$/.test(test));
  return {
    roots,
    writes,
    deletes,
    commands,
    own,
    output: printsPaths ? listed.map(({ text }) => `${text}\n`).join("") : UNKNOWN,
  };
}
