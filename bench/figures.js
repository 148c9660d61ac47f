export function percentile(samples, share) {
  const sorted = samples.toSorted((a, b) => a - b);
  return sorted[Math.min(sorted.length - 1, Math.floor(sorted.length * share))];
}

export const median = (samples) => percentile(samples, 0.5);

export async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** Takes each contender's figure in turn, round after round, so that a noisy moment falls on them all. */
export async function inTurns(contenders, { rounds, warmUp, between }) {
  const samples = contenders.map(() => []);
  for (let round = -warmUp; round < rounds; round++) {
    const order = [...contenders.keys()];
    for (const index of round % 2 ? order.reverse() : order) {
      const figure = await contenders[index]();
      if (round >= 0) samples[index].push(figure);
      await between?.();
    }
  }
  return samples;
}

/** The same, where the figure is the contender's time. `between` is not timed. */
export function interleaved(contenders, schedule) {
  const timers = contenders.map((work) => () => timed(work));
  return inTurns(timers, schedule);
}

export const ms = (value) => `${value.toPrecision(3).replace(/.*e.*/, value.toFixed(0))} ms`;

/** One line of the report. */
export function line(work, value, unit, verdict, detail) {
  const shown = Number.isInteger(value) ? value : value.toFixed(2);
  console.log(`${work.padEnd(44)}${`${shown}${unit}`.padEnd(11)}${verdict.padEnd(16)}${detail}`);
}

export const verdictOf = (isMet, goal) => `${isMet ? "met" : "MISSED"}: ${goal}`;

/** A line whose `value` meets its goal when it is at most `goal`. */
export const row = (work, value, goal, unit, detail) =>
  line(work, value, unit, verdictOf(value <= goal, `${goal}${unit}`), detail);
