import { isInstalled, PROGRAMS } from "../../scripts/system-programs.js";

/** For `skipIf`. In CI nothing is skipped: a missing program fails its tests. */
export function lacks(program) {
  if (!(program in PROGRAMS)) throw new Error(`Add ${program} to scripts/system-programs.js.`);
  return process.env.CI !== "true" && !isInstalled(program);
}
