import { resolve } from "node:path/posix";
import picomatch from "picomatch";

// macOS ignores case in file names.
const IGNORES_CASE = process.platform === "darwin";

export const isWithin = (path: string, directory: string): boolean =>
  path.startsWith(directory) &&
  (path.length === directory.length || path[directory.length] === "/" || directory === "/");

export interface PathAnchors {
  readonly home: string;
  readonly workspace: string;
}

const longestLiteral = (glob: string): string =>
  glob.split(/\{[^}]*\}|[^\w.-]/).reduce((longest, run) => (run.length > longest.length ? run : longest), "");

/** A path glob, split so that the paths of home and the workspace are never parsed as glob syntax. */
export class PathGlob {
  /** The directory before the first wildcard, as written and with symlinks resolved. */
  readonly roots: readonly string[];
  /** The part of the glob below the roots. */
  readonly rest: string;
  /** Every match contains one of these strings, so most paths are rejected without running the matcher. */
  private readonly needles: readonly string[];
  private matcher?: (path: string) => boolean;

  /** With `andBelow`, everything under a match also matches. */
  constructor(
    glob: string,
    anchors: PathAnchors,
    private readonly andBelow: boolean,
    follow?: (path: string) => string,
  ) {
    const inHome = /^~(\/|$)/.test(glob);
    const { base, glob: rest } = picomatch.scan(inHome ? `.${glob.slice(1)}` : glob, {
      unescape: true,
      nonegate: true,
    });
    const root = resolve(inHome ? anchors.home : anchors.workspace, base);
    this.roots = [...new Set([root, follow?.(root) ?? root])];
    this.rest = rest.replace(/\/$/, "");
    const isSimple = !IGNORES_CASE && !/[\\[(|"]|\{[^}]*\{/.test(rest);
    const [, head = "", choices, tail = ""] = /^([^{]*)\{([^{}]*,[^{}]*)\}(.*)$/s.exec(this.rest) ?? [];
    const alternatives = choices?.split(",").map((choice) => head + choice + tail) ?? [this.rest];
    this.needles = isSimple ? [...new Set(alternatives.map(longestLiteral))] : [""];
  }

  /** Whether the wildcards could match only some entries of `directory`. `text` contains its path and their names. */
  mayDifferIn(directory: string, text: string): boolean {
    const hasWildcards = this.rest !== "" && this.rest !== "**";
    return hasWildcards && this.roots.some((root) => isWithin(directory, root)) && this.hasNeedle(text);
  }

  private hasNeedle(text: string): boolean {
    return this.needles.some((needle) => text.includes(needle));
  }

  /** The root under which `path` matches. */
  rootOf(path: string): string | undefined {
    if (!this.hasNeedle(path)) return undefined;
    for (const root of this.roots) {
      if (isWithin(path, root) && this.matches(path.slice(root === "/" ? 1 : root.length + 1))) return root;
    }
    return undefined;
  }

  test(path: string): boolean {
    return this.rootOf(path) !== undefined;
  }

  private matches(relative: string): boolean {
    if (this.rest === "**") return true;
    if (relative === "" || this.rest === "") return relative === this.rest || (this.andBelow && this.rest === "");
    if (this.matcher) return this.matcher(relative);
    const globs = [this.rest, this.rest.replace(/\/\*\*$/, ""), ...(this.andBelow ? [`${this.rest}/**`] : [])];
    this.matcher = picomatch(globs, { dot: true, nonegate: true, flags: IGNORES_CASE ? "si" : "s" });
    return this.matcher(relative);
  }
}

interface TrieNode<Item> {
  readonly here: Item[];
  readonly below: Item[];
  readonly next: Map<string, TrieNode<Item>>;
}

const trieNode = <Item>(): TrieNode<Item> => ({ here: [], below: [], next: new Map() });
const namesIn = (path: string): string[] => (path === "/" ? [] : path.slice(1).split("/"));

/** A trie of globs by root, so that a path is tested only against the entries of a long list that could match it. */
export class PathIndex<Item extends { readonly glob: PathGlob }> {
  private readonly top = trieNode<Item>();

  constructor(items: readonly Item[]) {
    for (const item of items) {
      for (const root of item.glob.roots) {
        let at = this.top;
        for (const name of namesIn(root)) {
          at.below.push(item);
          const next = at.next.get(name) ?? trieNode();
          at.next.set(name, next);
          at = next;
        }
        at.here.push(item);
      }
    }
  }

  /** The items rooted at or above `path` and, with `andBelow`, under it. */
  near(path: string, andBelow = false): readonly Item[] {
    let at: TrieNode<Item> | undefined = this.top;
    let found = at.here;
    for (let start = 1; at && start < path.length; ) {
      const end = path.indexOf("/", start);
      at = at.next.get(end < 0 ? path.slice(start) : path.slice(start, end));
      start = end < 0 ? path.length : end + 1;
      if (at && at.here.length > 0) found = found.length > 0 ? found.concat(at.here) : at.here;
    }
    return at && andBelow ? found.concat(at.below) : found;
  }
}
