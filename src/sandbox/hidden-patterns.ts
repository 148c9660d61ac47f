import { basename, dirname, join } from "node:path";
import picomatch from "picomatch";
import { escapeRegExp } from "../common/text/escape-regexp.js";
import { isWithin } from "../policy/paths/path-glob.js";

/** A rule of `paths.hide`, resolved for one sandbox. It is stored with a persistent terminal. */
export interface HiddenPattern {
  /** The path before the first wildcard. */
  readonly root: string;
  /** The glob below `root`. If it is empty, `root` itself is hidden. */
  readonly rest: string;
  /** The highest directory that is guarded for it: home, or a directory in `/`. */
  readonly top: string;
  /** Matches that an approval or the user has opened. */
  readonly except?: readonly string[];
}

interface StoredPatterns {
  readonly list: readonly HiddenPattern[];
  /** Globs for the names of the directories that `**` does not enter. */
  readonly skipped: readonly string[];
  /** The directory in which other projects' secret files are hidden, and the projects that keep theirs. */
  readonly otherProjects?: { readonly home: string; readonly own: readonly string[] };
}

/** Bounded, since policies can be edited for as long as the daemon runs. */
const MAX_MATCHERS = 1000;
const matchers = new Map<string, (text: string) => boolean>();

function matches(globs: readonly string[], text: string): boolean {
  const key = globs.join("\0");
  const matcher = matchers.get(key) ?? picomatch([...globs], { dot: true, nonegate: true, flags: "s" });
  if (matchers.size >= MAX_MATCHERS) matchers.clear();
  matchers.set(key, matcher);
  return matcher(text);
}

const below = (root: string, path: string): string => path.slice(root === "/" ? 1 : root.length + 1);

function isMatch({ root, rest, except }: HiddenPattern, path: string): boolean {
  if (!isWithin(path, root) || except?.some((other) => isWithin(path, other))) return false;
  return (
    rest === "" || (path !== root && matches([rest, rest.replace(/\/\*\*$/, ""), `${rest}/**`], below(root, path)))
  );
}

/** A slash inside braces or an extglob, which cannot be split at its slashes. */
const NESTED_SLASH = /[{(][^})]*\//;

const COPY_SUFFIX = "(?:[.~#\\d]|[-_](?:\\d|te?mp|new|old|bak)|$)";

/** What must stay hidden in one sandbox, also if it appears only later. */
export class HiddenPatterns {
  /** By each directory at or above their roots, since a path is tested against only a few. */
  readonly #below = new Map<string, HiddenPattern[]>();
  readonly #at = new Map<string, HiddenPattern[]>();

  constructor(readonly stored: StoredPatterns = { list: [], skipped: [] }) {
    const add = (to: Map<string, HiddenPattern[]>, path: string, pattern: HiddenPattern): unknown =>
      to.get(path)?.push(pattern) ?? to.set(path, [pattern]);
    for (const pattern of stored.list) {
      add(this.#at, pattern.root, pattern);
      for (let path = pattern.root; path !== "/"; path = dirname(path)) add(this.#below, dirname(path), pattern);
    }
  }

  get tops(): string[] {
    return [...new Set(this.stored.list.map(({ top }) => top))];
  }

  /** Also hides these real paths, as far as they lie under a top. */
  with(paths: readonly string[]): HiddenPatterns {
    const tops = this.tops.sort((a, b) => b.length - a.length);
    const added = paths.flatMap((root) => {
      const top = tops.find((directory) => isWithin(root, directory));
      return top && !this.hide(root) ? { root, rest: "", top } : [];
    });
    return added.length > 0 ? new HiddenPatterns({ ...this.stored, list: [...this.stored.list, ...added] }) : this;
  }

  /** `zoneRoot` is the nearest zone of `path`. A pattern that matches it too has been overridden by that zone. */
  hide(path: string, zoneRoot = "/"): boolean {
    return this.#rootedAbove(path).some((pattern) => isMatch(pattern, path) && !isMatch(pattern, zoneRoot));
  }

  rootsIn(directory: string): string[] {
    return this.#below.get(directory)?.map(({ root }) => root) ?? [];
  }

  /** Whether a pattern names `directory` on the way to what it hides. */
  name(directory: string): boolean {
    return this.#below.has(directory) || (this.#at.get(directory)?.some(({ rest }) => rest !== "") ?? false);
  }

  /** Whether anything in `directory`, at any depth, can match. */
  leadThrough(directory: string): boolean {
    return this.name(directory) || this.#rootedAbove(directory).some((one) => this.#mayMatchIn(one, directory));
  }

  /** Whether `path` is named like a temporary or backup copy of a hidden sibling, as `config.json123` or `.netrc~` is. */
  resemble(path: string): boolean {
    const name = basename(path);
    const isLike = ({ root, rest }: HiddenPattern): boolean => {
      if (rest !== "" || dirname(root) !== dirname(path)) return false;
      const original = basename(root);
      // A copy of a dotfile has a dot too, so that ~/aws is not taken for one of ~/.aws.
      if (original.startsWith(".") && !/^[.#]/.test(name)) return false;
      return new RegExp(`(?:^|[._#-])${escapeRegExp(original.replace(/^\./, ""))}${COPY_SUFFIX}`).test(name);
    };
    return this.#below.get(dirname(path))?.some(isLike) ?? false;
  }

  #mayMatchIn({ root, rest }: HiddenPattern, directory: string): boolean {
    if (rest === "") return false;
    const [names, parts] = [below(root, directory).split("/"), rest.split("/")];
    const isRecursive = parts.slice(0, names.length).some((part) => part.includes("**"));
    if (isRecursive && matches(this.stored.skipped, basename(directory))) return false;
    if (NESTED_SLASH.test(rest)) return isRecursive || names.length < parts.length;
    const fixed = isRecursive ? parts.findIndex((part) => part.includes("**")) : names.length;
    if (!isRecursive && names.length >= parts.length) return false;
    return fixed === 0 || matches([join(...parts.slice(0, fixed))], join(...names.slice(0, fixed)));
  }

  #rootedAbove(path: string): readonly HiddenPattern[] {
    let found: readonly HiddenPattern[] = this.#at.get("/") ?? [];
    for (let end = 0; end < path.length; ) {
      const slash = path.indexOf("/", end + 1);
      end = slash < 0 ? path.length : slash;
      const above = path.slice(0, end);
      const here = this.#at.get(above);
      if (here) found = found.concat(here);
      if (!this.#below.has(above)) break;
    }
    return found;
  }
}
