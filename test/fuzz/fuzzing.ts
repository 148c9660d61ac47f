import fc from "fast-check";
import { test } from "vitest";

/** Set by `npm run fuzz`. Without it each property gets a few inputs, the same each time. */
const SECONDS = Number(process.env.PTYGATE_FUZZ_SECONDS ?? 0);
const SEED = 7717;
const BATCH = 50;
/** A finding is reported as it is after this long. */
const SHRINK_MS = 20_000;

/**
 * One file's properties, which share its time. Each is a list: the inputs for `npm test`, the arbitraries, and the
 * check. A finding is printed in its smallest form, which then belongs in a table of the same file.
 */
export function fuzz(properties) {
  const shareMs = (SECONDS * 1000) / Object.keys(properties).length;
  for (const [name, [numRuns, ...rest]] of Object.entries(properties)) {
    const check = rest.pop();
    const property = fc.asyncProperty(...rest, async (...values) => void (await check(...values)));
    test(name, { timeout: shareMs + 6 * SHRINK_MS }, async () => {
      if (!SECONDS) return fc.assert(property, { seed: SEED, numRuns });
      let inputs = 0;
      const batch = Math.min(numRuns, BATCH);
      for (const endsAt = Date.now() + shareMs; Date.now() < endsAt; inputs += batch) {
        await fc.assert(property, { numRuns: batch, interruptAfterTimeLimit: SHRINK_MS });
      }
      process.stdout.write(`${name}: ${inputs} inputs\n`);
    });
  }
}

export const listOf = (item, maxLength) => fc.array(item, { maxLength, size: "max" });

/** The sizes of the chunks that something arrives in, over and over. */
export const chunkSizes = fc.array(fc.oneof(fc.integer({ min: 1, max: 8 }), fc.integer({ min: 1, max: 3000 })), {
  minLength: 1,
});

export function chunksOf(whole, sizes) {
  const chunks = [];
  for (let at = 0; at < whole.length; at += chunks.at(-1).length) {
    chunks.push(whole.slice(at, at + sizes[chunks.length % sizes.length]));
  }
  return chunks;
}

/** Bytes put in, taken out and written over. */
export const damage = fc.array(
  fc.record({ at: fc.nat(), removed: fc.nat(3), added: fc.uint8Array({ maxLength: 3 }) }),
  { minLength: 1, maxLength: 3 },
);

export const damaged = (bytes, edits) =>
  edits.reduce((before, { at, removed, added }) => {
    const place = at % (before.length + 1);
    return Buffer.concat([before.subarray(0, place), added, before.subarray(place + removed)]);
  }, bytes);

/** Processor time, which a busy machine changes little. */
export function cpuMs(work) {
  const before = process.cpuUsage();
  work();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}
