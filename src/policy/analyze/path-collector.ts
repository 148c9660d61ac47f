import { dirname, resolve } from "node:path/posix";
import type { Budget } from "../../shell/budget.js";
import { PATH_MAX } from "../../shell/limits.js";
import { outlineOf } from "../../shell/pathname-globs.js";
import { directoriesAfter } from "../../shell/walk/builtins.js";
import { hasGap, isUnknown, lastName, NAME, SOME, UNKNOWN, type Word } from "../../shell/word.js";
import { memoize } from "../memoize.js";
import type { PathUse, PlaceClassifier } from "../paths/place-classifier.js";
import type { SimulatedDisk } from "../paths/simulated-disk.js";
import { type Access, listOf } from "../rules/rule-schema.js";
import type { TableEntry } from "../tables/tables.js";
import { NO } from "../truth.js";
import { flagTest, pickArguments } from "./argument-matchers.js";
import { type ApplicableEntry, applicableEntries, type Invocation } from "./invocation.js";

const NOT_A_FILE = /^\/dev\/(null|zero|u?random|tty|std(in|out|err)|fd\/\d+)$/;
const URL = /^[a-z][\w+.-]{1,20}:\/\//i;
const WHOLE_DIRECTORY = new RegExp(`^([^${SOME}]*/)?\\.?${SOME}/?$`);
const FILE_NAME = /[^/]\.(?!d$|git$)[a-z]\w*$/i;

/** The unknown working directory of another host or a container. */
export const REMOTE_DIRECTORY = `/${NAME}/${NAME}`;

const recursiveTest = memoize((entry: TableEntry<"paths">) =>
  flagTest(typeof entry.recursive === "boolean" ? [] : listOf(entry.recursive)),
);

/** Treats a word as a glob, for a program that expands globs itself. */
function asPattern(word: Word): Word {
  const text = outlineOf(word.text);
  return word.pattern === undefined && text.includes(SOME) ? { text, pattern: text } : word;
}

export interface AnalysisContext {
  readonly disk: SimulatedDisk;
  readonly places: PlaceClassifier;
  readonly budget: Budget;
}

/** The directories after an option such as `git -C`. Unlike the shell's `cd`, chdir(2) resolves symlinks before `..`. */
export function directoriesAfterChdir(
  cwds: readonly string[],
  target: string,
  { disk, budget }: AnalysisContext,
  remote: boolean,
): string[] {
  if (remote || !target.includes("..")) return directoriesAfter(cwds, target, budget);
  const follow = (cwd: string): string => disk.resolve(target.startsWith("/") ? target : `${cwd}/${target}`) ?? UNKNOWN;
  return [...new Set(cwds.flatMap((cwd) => directoriesAfter([cwd], follow(cwd), budget)))];
}

/** Collects the paths that one command touches. */
export class PathCollector {
  readonly uses: PathUse[] = [];
  private readonly patterns = new Set<string>();

  constructor(
    private readonly context: AnalysisContext,
    /** `fromArguments` updates these for an option such as `git -C`. */
    public cwds: readonly string[],
    private readonly remote: boolean,
  ) {}

  /** Adds `word`. If a glob changes files its pattern is added too, to cover files created before the command runs. */
  add(word: Word, access: Access, recursive = false): PathUse[] {
    let added = this.locate(word.text, access, recursive, word.pattern !== undefined);
    const { pattern, listing } = word;
    if (pattern && (access === "write" || access === "delete") && !this.patterns.has(access + pattern)) {
      this.patterns.add(access + pattern);
      added.push(...this.locate(pattern, access, recursive, true));
      const takesAll = recursive && new RegExp(`^${SOME}+$`).test(lastName(pattern));
      if (takesAll) added.push(...this.locate(dirname(pattern), access, true, true));
    }
    if (listing && access === "delete") added = added.map((use) => ({ ...use, listing }));
    this.uses.push(...added);
    return added;
  }

  /** An argument of unknown use may be a path, or contain one: `--key=PATH`, `@PATH`, `PATH:/mount`, `file://PATH`. */
  addMention(word: Word): void {
    const text = word.text.replace(/^file:\/\//, "");
    if (URL.test(text)) return;
    this.add({ text }, "name");
    if (!/[=@:,;<]/.test(text) || /\s/.test(text)) return;
    const pieces = [...new Set(text.split(/[=@:,;<]/))];
    for (const piece of this.context.budget.take("pathPieces", pieces)) this.add({ text: piece }, "name");
  }

  /** Adds the arguments with the access that the tables give, and all others as mentions. Returns the words that are read. */
  fromArguments({ tables, args }: Invocation, others: ReadonlySet<number>): Word[] {
    const entries = applicableEntries(tables.paths, args);
    const explained = new Set(others);
    // With an operand or a value, `--version` could itself be the value of an option that no table lists.
    const onlyDescribesItself =
      args.operands.length === 0 &&
      args.options.every(({ value }) => value === undefined) &&
      /^--(?:version|help)$/.test(args.words.at(-1)?.text ?? "");
    const picked = (
      { entry, skip }: ApplicableEntry<TableEntry<"paths">>,
      key: Exclude<Access, "name"> | "text" | "chdir" | "list" | "fetch",
    ): Word[] => {
      if (entry[key] === undefined) return [];
      const found = pickArguments(args, listOf(entry[key]), skip);
      for (const { index } of found) explained.add(index);
      const byDefault = found.length === 0 && entry.default && key !== "text" && key !== "chdir";
      const isIdle = onlyDescribesItself && (key === "read" || key === "list");
      return byDefault && !isIdle && !(entry.transfer && key === "read")
        ? [{ text: entry.default ?? "" }]
        : found.map(({ word }) => word);
    };
    for (const applies of entries) {
      picked(applies, "text");
      for (const directory of picked(applies, "chdir")) {
        this.add(directory, "name");
        this.cwds = directoriesAfterChdir(this.cwds, directory.text, this.context, this.remote);
      }
    }
    const read: Word[] = [];
    for (const applies of entries) {
      const { entry } = applies;
      const recursive =
        entry.recursive === true || (entry.recursive !== undefined && recursiveTest(entry)(args, false) !== NO);
      const isLocal = (word: Word): boolean => !entry.hosts || !/^[^/]+:/.test(word.text);
      const [sources, targets] = [picked(applies, "read").filter(isLocal), picked(applies, "write").filter(isLocal)];
      for (const word of picked(applies, "delete")) {
        if (entry.globs) this.add(asPattern(word), "delete", recursive);
        else if (isLocal(word)) this.add(word, "delete", recursive);
        else this.uses.push(...this.locate(word.text.replace(/^[^:]*:/, "") || ".", "delete", true, true, true));
      }
      for (const word of sources) {
        read.push(word);
        this.add(word, "read", recursive);
      }
      for (const word of picked(applies, "list")) {
        read.push(word);
        // Listing a whole directory reveals only that a hidden entry exists.
        const takesAll = word.pattern !== undefined && WHOLE_DIRECTORY.test(word.pattern);
        if (takesAll && this.patterns.has(`list${word.pattern}`)) continue;
        if (takesAll) this.patterns.add(`list${word.pattern}`);
        this.add(takesAll ? { text: word.pattern } : word, "name");
      }
      for (const { text } of picked(applies, "fetch")) {
        const name = lastName(text.split(/[?#]/, 1)[0] ?? "");
        this.add({ text: isUnknown(name) ? NAME : name }, "write");
      }
      for (const target of targets) {
        if (entry.transfer && sources.length > 0) this.transfer(entry.transfer, sources, target);
        else if (entry.pathspecs) this.uses.push(...this.writePathspec(target));
        else
          for (const use of this.write(target, undefined, recursive))
            if (entry.creates) this.context.disk.makeDirectory(use.path);
      }
    }
    for (const { word, index } of args.operands) if (!explained.has(index)) this.addMention(word);
    for (const { value, possibleValue, end, index } of args.options) {
      const attached = possibleValue === args.words[end]?.text ? undefined : possibleValue;
      if (value && !explained.has(end - 1)) this.addMention(value);
      else if (attached && /^[/~.]/.test(attached) && !explained.has(index)) this.addMention({ text: attached });
    }
    return read;
  }

  write(target: Word, content: string | undefined, recursive = false): PathUse[] {
    const uses = this.add(target, "write", recursive);
    for (const use of uses) if (!use.unknown) this.context.disk.write(use.path, content);
    return uses;
  }

  /** A git pathspec is `many` only for a directory or a pattern. It is never `deep`, because git leaves untracked paths alone. */
  private writePathspec({ text }: Word): PathUse[] {
    const isDirectory = (use: PathUse): boolean => use.deep && !use.unknown && !use.path.includes(SOME);
    const isPattern = /^:|\*/.test(text);
    return this.locate(text, "write", true, false).map((use) => ({
      ...use,
      many: isPattern || isDirectory(use),
      deep: false,
    }));
  }

  private transfer(kind: "copy" | "move" | "link", sources: readonly Word[], target: Word): void {
    const { disk, places } = this.context;
    const intoDirectory =
      sources.length > 1 ||
      /(^|\/)\.{0,2}$/.test(target.text) ||
      this.locate(target.text, "name", false, false).some(
        ({ path }) => disk.kind(path) === "folder" || path === places.layout.home,
      );
    for (const source of sources) {
      const name = lastName(source.text.replace(/(?<=.)\/$/, ""));
      const text = intoDirectory ? `${target.text}/${isUnknown(name) ? NAME : name}` : target.text;
      const [from] = this.locate(source.text, "name", false, false);
      if (kind === "link") {
        for (const use of this.locate(text, "delete", false, false)) disk.link(use.path, source.text);
        this.uses.push(
          ...this.locate(text, "delete", false, false).map((use) => ({ ...use, access: "write" as const })),
        );
        continue;
      }
      const written = this.write({ text }, from && disk.contentOf(from.path));
      if (kind !== "move") continue;
      const isDiscarded = (use: PathUse): boolean =>
        /^(scratch|disposable)$/.test(places.zoneOf({ ...use, isNew: false }));
      const deletes = written.length === 0 || written.some((use) => !use.unknown && isDiscarded(use));
      const kindOfSource = from ? disk.kind(from.path) : "absent";
      const isDirectory = kindOfSource === "folder" || (kindOfSource === "absent" && !name.includes(".", 1));
      this.add(source, deletes ? "delete" : "write", isDirectory);
      disk.hasMoves = true;
    }
  }

  private locate(text: string, access: Access, recursive: boolean, many: boolean, remote = this.remote): PathUse[] {
    if (text === "" || (access !== "delete" && (text === "-" || NOT_A_FILE.test(text)))) return [];
    const { disk, places, budget } = this.context;
    const { home } = places.layout;
    // Many programs expand a `~` that the shell did not.
    const given = access !== "delete" && text.startsWith("~/") ? home + text.slice(1) : text;
    const cwds = given.startsWith("/") ? [""] : remote === this.remote ? this.cwds : [REMOTE_DIRECTORY];
    let isSure = true;
    const uses = cwds.map((cwd): PathUse => {
      const absolute = cwd ? `${cwd}/${given}` : given;
      budget.spend(24 + (absolute.length >> 1));
      const route = remote ? undefined : disk.route(absolute, access !== "delete");
      const local = route?.end;
      isSure &&= route?.isSure ?? true;
      const unknown = remote ? isUnknown(absolute) || resolve(absolute).length > PATH_MAX : local === undefined;
      // Guess that an unknown directory is home, because the hidden paths are there.
      const tail = unknown
        ? (absolute
            .slice(-PATH_MAX)
            .split(/[\uFDD0\uFDD1]/)
            .at(-1) ?? "")
        : "";
      const spelled =
        local === absolute ? local : resolve(unknown ? `${home}/${tail.startsWith("/") ? "" : NAME}${tail}` : absolute);
      const path = local ?? places.normalizeRemoteHome(spelled);
      const deep = recursive && (remote || unknown || !this.isOneFile(path));
      const isNew = !remote && !unknown && !hasGap(cwd) && disk.isNew(path);
      return {
        path,
        spelled,
        access,
        many: many || deep || unknown || path.includes(SOME),
        deep,
        unknown,
        remote,
        isNew,
        from: cwd || (given.includes("/../") ? given.slice(0, given.indexOf("/../")) : undefined),
      };
    });
    return isSure ? uses : [...uses, ...this.locate(UNKNOWN, access, recursive, many, remote)];
  }

  /** A missing path counts as a directory, unless it is named like a file and nothing can have been moved there. */
  private isOneFile(path: string): boolean {
    const { disk } = this.context;
    const kind = disk.kind(path);
    return kind === "absent" ? FILE_NAME.test(path) && !hasGap(path) && !disk.hasMoves : kind !== "folder";
  }
}
