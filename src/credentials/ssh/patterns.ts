// The PATTERNS of ssh_config(5).

/** `*` and `?`. It goes back only to the latest star, so no pattern takes exponential time. */
export function matchesPattern(text: string, pattern: string): boolean {
  let star = -1;
  let starAt = 0;
  let next = 0;
  for (let at = 0; at < text.length; ) {
    if (pattern[next] === "*") [star, starAt] = [next++, at];
    else if (pattern[next] === "?" || pattern[next] === text[at]) [next, at] = [next + 1, at + 1];
    else if (star < 0) return false;
    else [next, at] = [star + 1, ++starAt];
  }
  return /^\**$/.test(pattern.slice(next));
}

/** A match of a pattern that starts with `!` overrides the others. */
export function matchesHost(name: string, patterns: readonly string[]): boolean {
  const matching = patterns.filter((one) => matchesPattern(name.toLowerCase(), one.replace(/^!/, "").toLowerCase()));
  return matching.length > 0 && !matching.some((one) => one.startsWith("!"));
}

export const isPlainName = (pattern: string): boolean => !/[*?!|]/.test(pattern);
