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

/** Times each contender in turn, round after round, so that a noisy moment falls on them all. `between` is not timed. */
export async function interleaved(contenders, { rounds, warmUp, between }) {
  const samples = contenders.map(() => []);
  for (let round = -warmUp; round < rounds; round++) {
    const order = [...contenders.keys()];
    for (const index of round % 2 ? order.reverse() : order) {
      const ms = await timed(contenders[index]);
      if (round >= 0) samples[index].push(ms);
      await between?.();
    }
  }
  return samples;
}

export const ms = (value) => `${value.toPrecision(3).replace(/.*e.*/, value.toFixed(0))} ms`;

/** One line of the report. `value` meets its goal when it is at most `goal`. */
export function row(work, value, goal, unit, detail) {
  const shown = Number.isInteger(value) ? value : value.toFixed(2);
  const verdict = `${value <= goal ? "met" : "MISSED"}: ${goal}${unit}`;
  console.log(`${work.padEnd(44)}${`${shown}${unit}`.padEnd(11)}${verdict.padEnd(16)}${detail}`);
}
