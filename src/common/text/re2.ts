import { createRequire } from "node:module";
import type { RE2JS } from "re2js";
import { systemCodeOf } from "../errors.js";

/** Whether `compileRe2` failed because the engine could not be loaded, not because of the pattern. */
export const isRe2LoadFailure = (error: unknown): boolean => systemCodeOf(error) !== undefined;

/** A pattern that matches in linear time, with `^` and `$` at each line. Few calls need one, so the engine loads lazily. */
export function compileRe2(source: string): RE2JS {
  const engine: typeof RE2JS = createRequire(import.meta.url)("re2js").RE2JS;
  return engine.compile(source, engine.MULTILINE);
}
