/** A glob for one word. Unlike a path glob's, its `*` matches `/`. It never backtracks, since agents choose the words. */
export interface WordGlob {
  test(word: string): boolean;
  /** Whether some word that starts with `head` and ends with `tail` could match. */
  admits(head: string, tail: string): boolean;
}

const TOKEN = /\\.|\[[^\]]+\]|./gsu;
const BRACES = /(?<!\\)\{([^{}]*,[^{}]*)\}/;
/** One code point, without the `u` flag, which would reject character classes that a shell accepts. */
const ANY_CHARACTER = "(?:[\\uD800-\\uDBFF][\\uDC00-\\uDFFF]|(?![\\uD800-\\uDBFF][\\uDC00-\\uDFFF]).)";
const MAX_ALTERNATIVES = 4096;

export const isPlainGlob = (glob: string): boolean => !/[*?\\]|\[.+\]|\{.*,/.test(glob);

/** Expands `{a,b}c` to `ac` and `bc`. */
export function alternativesOf(glob: string): string[] {
  const done: string[] = [];
  const open = [glob];
  for (let next = open.pop(); next !== undefined; next = open.pop()) {
    const found = BRACES.exec(next);
    if (!found) done.push(next);
    else {
      const [head, tail] = [next.slice(0, found.index), next.slice(found.index + found[0].length)];
      for (const choice of (found[1] ?? "").split(",")) open.push(head + choice + tail);
    }
    if (done.length > MAX_ALTERNATIVES) throw new Error(`its braces give more than ${MAX_ALTERNATIVES} words`);
  }
  return done;
}

const isWildcard = (token: string): boolean => token === "*" || token === "?" || /^\[./s.test(token);
const literalOf = (token: string): string => token.replace(/^\\(?=.)/s, "");

function sourceOf(token: string): string {
  if (token === "?") return ANY_CHARACTER;
  return isWildcard(token) ? token.replace(/^\[!/, "[^") : literalOf(token).replace(/[\\^$.*+?()[\]{}|]/, "\\$&");
}

function single(glob: string): WordGlob {
  const tokens = glob.match(TOKEN) ?? [];
  const first = tokens.findIndex(isWildcard);
  const head = (first < 0 ? tokens : tokens.slice(0, first)).map(literalOf).join("");
  if (first < 0) {
    return { test: (word) => word === head, admits: (start, end) => head.startsWith(start) && head.endsWith(end) };
  }
  const tail = tokens
    .slice(tokens.findLastIndex(isWildcard) + 1)
    .map(literalOf)
    .join("");
  const runs = [""];
  for (const token of tokens) runs.push(token === "*" ? "" : runs.pop() + sourceOf(token));
  const finders = runs.map((run, at) => new RegExp(at === runs.length - 1 ? `${run}$` : run, at === 0 ? "sy" : "sg"));
  return {
    test(word) {
      let from = 0;
      for (const finder of finders) {
        finder.lastIndex = from;
        if (!finder.test(word)) return false;
        from = finder.lastIndex;
      }
      return true;
    },
    admits: (start, end) =>
      (head.startsWith(start) || start.startsWith(head)) && (tail.endsWith(end) || end.endsWith(tail)),
  };
}

/** Matches what any of `globs` matches. Throws when one is malformed. */
export function wordGlob(globs: readonly string[]): WordGlob {
  const all = globs.flatMap(alternativesOf).map(single);
  return {
    test: (word) => all.some((glob) => glob.test(word)),
    admits: (head, tail) => all.some((glob) => glob.admits(head, tail)),
  };
}
