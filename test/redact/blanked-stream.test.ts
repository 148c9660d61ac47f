import fc from "fast-check";
import { expect, test } from "vitest";
import { BlankedStream } from "../../src/redact/blanked-stream.js";
import { TypedSecrets } from "../../src/redact/typed-secrets.js";

const VALUE = "pässwörd 1";

test("however output is split, no more than a secret's first byte is shown, and all else is", () => {
  const secrets = new TypedSecrets();
  secrets.add(VALUE);
  const piece = fc.constantFrom(VALUE, "pä", "pässwörd ", "p", "\x1b[0m", "漢\r\n");
  fc.assert(
    fc.property(fc.array(piece), fc.infiniteStream(fc.integer({ min: 1, max: 20 })), (pieces, sizes) => {
      const passed = [];
      const stream = new BlankedStream(
        () => secrets,
        (bytes) => passed.push(bytes),
      );
      for (let rest = Buffer.from(pieces.join("")); rest.length > 0; ) {
        const size = sizes.next().value;
        stream.write(rest.subarray(0, size));
        rest = rest.subarray(size);
      }
      stream.flush();
      const shown = Buffer.concat(passed).toString();
      const wanted = pieces.join("").replaceAll(VALUE, "*".repeat(Buffer.byteLength(VALUE)));
      expect(shown.replaceAll("p", "*")).toBe(wanted.replaceAll("p", "*"));
    }),
  );
});
