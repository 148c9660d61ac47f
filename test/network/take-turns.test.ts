import { once } from "node:events";
import { Readable, Writable } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, test } from "vitest";
import { takeTurns } from "../../src/network/take-turns.js";

const CHUNKS = Array.from({ length: 100 }, (_, index) => Buffer.alloc(16 * 1024, index));

/** A source that is always ready, as a fast socket is. */
function piped(onWrite) {
  const [unread, written] = [[...CHUNKS], []];
  const from = new Readable({ read: () => void from.push(unread.shift() ?? null) });
  const to = new Writable({
    write(chunk, _, done) {
      written.push(chunk);
      onWrite(done);
    },
  });
  takeTurns(from, from.pipe(to));
  return { from, to, unread, written };
}

test("a fast source gives way after each 64 KB, and loses nothing", async () => {
  const { to, written } = piped((done) => done());
  for (let before = 0; !to.writableFinished; before = written.length) {
    await nextTurn();
    expect(written.length - before).toBeLessThanOrEqual(4);
  }
  expect(Buffer.concat(written).equals(Buffer.concat(CHUNKS))).toBe(true);
});

test("a reader that has stalled still stops the source", async () => {
  let taken = 0;
  const { unread } = piped((done) => ++taken < 4 && done());
  for (const _ of CHUNKS) await nextTurn();
  expect(unread.length).toBeGreaterThan(85);
});

test("a source that is unpiped can be read to its end", async () => {
  const { from, to, unread } = piped((done) => done());
  await nextTurn();
  await once(from.unpipe(to).resume(), "end");
  expect(unread).toEqual([]);
});
