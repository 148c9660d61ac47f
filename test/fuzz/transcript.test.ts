import fc from "fast-check";
import { expect } from "vitest";
import { RING_BYTES, Transcript } from "../../src/terminal/output/transcript.js";
import { fuzz, listOf } from "./fuzzing.js";

/** Every range of it differs from those near it, also a ring further on. */
const SOURCE = Buffer.from(Array.from({ length: 700_000 }, (_, line) => line).join("\n"));

const step = fc.oneof(
  fc.record({ append: fc.oneof(fc.nat(40), fc.nat(70_000), fc.nat(RING_BYTES / 2)) }),
  fc.record({ hideBack: fc.nat(60), staysHidden: fc.boolean() }),
  fc.record({ reveal: fc.constant(true) }),
  fc.record({ bookmark: fc.constantFrom("unread", "lastInput") }),
);

fuzz({
  "whatever is stored is what was written there, less what was hidden": [
    60,
    listOf(step, 30),
    fc.nat(),
    (steps, pick) => {
      const transcript = new Transcript();
      const hidden = new Uint8Array(SOURCE.length);
      let isHiding = false;
      for (const { append, hideBack, staysHidden, reveal, bookmark } of steps) {
        const { end } = transcript;
        if (append !== undefined) {
          transcript.append(SOURCE.subarray(end, end + append));
          hidden.fill(Number(isHiding), end, end + append);
        } else if (hideBack !== undefined) {
          transcript.hide(Math.max(0, end - hideBack), staysHidden ? undefined : end);
          hidden.fill(1, Math.max(0, end - hideBack), end);
          isHiding = staysHidden;
        } else if (reveal) {
          transcript.reveal();
          isHiding = false;
        } else transcript[bookmark] = end;
      }
      for (const from of [transcript.unread, transcript.lastInput, pick % (transcript.end + 1)]) {
        const stored = transcript.retainedAround(from);
        if (!stored) continue;
        const to = Math.min(stored.to, from + 50_000);
        expect(transcript.bytes(from, to).equals(SOURCE.subarray(from, to))).toBe(true);
        const shown = SOURCE.subarray(from, to).filter((_, at) => !hidden[from + at]);
        expect(Buffer.concat(transcript.pieces(from, to).map(({ bytes }) => bytes)).equals(shown)).toBe(true);
      }
      expect(transcript.ring.length).toBeLessThanOrEqual(RING_BYTES);
    },
  ],
});
