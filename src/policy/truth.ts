/** Three-valued logic. MAYBE depends on something unknown until the command runs. "And" is a min and "or" a max. */
export const NO = 0;
export const MAYBE = 1;
export const YES = 2;
export type Truth = typeof NO | typeof MAYBE | typeof YES;

export const truthOf = (condition: boolean): Truth => (condition ? YES : NO);

export const and = (a: Truth, b: Truth): Truth => (a < b ? a : b);

export function anyOf<T>(items: readonly T[], test: (item: T) => Truth): Truth {
  let best: Truth = NO;
  for (const item of items) {
    const truth = test(item);
    if (truth === YES) return YES;
    if (truth === MAYBE) best = MAYBE;
  }
  return best;
}

export const not = (truth: Truth): Truth => (YES - truth) as Truth;

export function allOf<T>(items: readonly T[], test: (item: T) => Truth): Truth {
  let worst: Truth = YES;
  for (const item of items) {
    const truth = test(item);
    if (truth === NO) return NO;
    if (truth === MAYBE) worst = MAYBE;
  }
  return worst;
}
