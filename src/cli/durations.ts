import { DAY_MS } from "../common/timers.js";

const UNITS: readonly (readonly [RegExp, number])[] = [
  [/^(s|secs?|seconds?)$/, 1000],
  [/^(m|mins?|minutes?)$/, 60_000],
  [/^(h|hrs?|hours?)$/, 3_600_000],
  [/^(d|days?)$/, DAY_MS],
  [/^(w|weeks?)$/, 7 * DAY_MS],
];
const DURATION = /^([0-9]{1,6}(?:\.[0-9]+)?) ?([a-z]+)$/;

export function parseDurationMs(text: string): number | undefined {
  const [, count, unit = ""] = DURATION.exec(text) ?? [];
  const unitMs = UNITS.find(([names]) => names.test(unit))?.[1];
  return unitMs && Number(count) * unitMs;
}
