import { statsOf } from "./disk.js";

/** File times advance in ticks of the kernel's clock, or on some file systems in whole seconds. */
const TICK_MS = 20;
const COARSE_TICK_MS = 2000;

/** Whether a file with this ctime may have changed at or after `time`. */
export const mayHaveChangedSince = (ctimeMs: number, time: number): boolean =>
  ctimeMs + (ctimeMs % 1000 === 0 ? COARSE_TICK_MS : TICK_MS) >= time;

/** Differs after any change to `path`. It is NaN, which equals nothing, while a further change could leave it the same. */
export function changeStamp(path: string): string | number {
  const stats = statsOf(path);
  if (!stats) return "absent";
  return mayHaveChangedSince(stats.ctimeMs, Date.now()) ? Number.NaN : `${stats.ino} ${stats.ctimeMs}`;
}
