import { spawn } from "node:child_process";
import { join } from "node:path";
import { createInterface } from "node:readline";
import fc from "fast-check";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { PendingInput } from "../../src/gateway/input/pending-input.js";
import { lacks } from "../support/programs.js";
import { soakSize } from "../support/soak.js";
import { fuzz, listOf } from "./fuzzing.js";

const CONTROLS = Array.from({ length: 32 }, (_, code) => String.fromCharCode(code));
const key = fc.oneof(
  { weight: 5, arbitrary: fc.constantFrom("a", "b", "cd", " ", "1", "é", "日", "e\u0301", "\r", "\r", "\n") },
  { weight: 2, arbitrary: fc.constantFrom("\x7f", "\x15", "\x0c", "\x03") },
  { weight: 2, arbitrary: fc.constantFrom(...CONTROLS) },
  fc
    .constantFrom(..."[O-3bdfpnrtuy.#<", "[A", "[D", "OH", "[3~", "[1;5C", "[200~", "[201~")
    .map((rest) => `\x1b${rest}`),
);
const calls = listOf(
  listOf(key, 5).map((keys) => keys.join("")),
  6,
);

describe.skipIf(process.platform !== "linux" || lacks("python3"))("against GNU Readline", () => {
  let editor;
  let answers;
  beforeAll(() => {
    const env = { PATH: process.env.PATH, TERM: "dumb", INPUTRC: "/dev/null", LANG: "C.UTF-8" };
    const script = join(import.meta.dirname, "real-editor.py");
    editor = spawn("python3", [script], { env, cwd: "/", stdio: ["pipe", "pipe", "inherit"] });
    answers = createInterface(editor.stdout)[Symbol.asyncIterator]();
  });
  afterAll(() => void editor.stdin.end());

  /** Each line that Readline submits is in an interpretation of the call that submits it, or that call is said to be unknown. */
  async function expectNoFalseClaim(typed) {
    editor.stdin.write(`${JSON.stringify(typed.join(""))}\n`);
    const taken = JSON.parse((await answers.next()).value);
    // Readline itself can crash or spin.
    fc.pre(taken !== null);
    let [pending, from] = [PendingInput.NONE, 0];
    for (const keys of typed) {
      const to = from + Buffer.byteLength(keys);
      const promptCount = taken.filter(([at]) => at <= from).length;
      const { interpretations, afterSending } = pending.type(keys, {
        reader: { kind: "shell", programs: [["bash"]] },
        promptCount,
      });
      for (const [, line] of taken.filter(([at]) => at > from && at <= to)) {
        // A line that Ctrl+D submits has no newline.
        const isCovered = interpretations.some(
          ({ edited, submitted }) => edited || `\n${submitted.replace(/\n?$/, "\n")}`.includes(`\n${line}\n`),
        );
        expect(isCovered, `${JSON.stringify(line)} was read as ${JSON.stringify(interpretations)}`).toBe(true);
      }
      [pending, from] = [afterSending(false), to];
    }
  }

  fuzz({
    "a line that is reported as known is the line that the editor submits": [
      soakSize(100, 400),
      calls,
      expectNoFalseClaim,
    ],
  });

  test.each([
    ["a quoted Enter", ["ab\x16\r", "\x7fc\r"]],
    ["Enter after ctrl+x", ["ab\x18", "\r", "c\r"]],
    ["Enter as the character to search for", ["ab\x1d\r", "c\r"]],
    ["Enter after Escape", ["ab\x1b", "\r", "c\r"]],
    ["Enter in a paste", ["\x1b[200~ab\r", "c\r", "\x1b[201~\r"]],
    ["a line feed that ends a search", ["\x12rec\n", "c\r"]],
    ["a quoted Enter after a line that ran", ["a\rb\x16\r", "\x7fc\r"]],
    ["ctrl+d after a quoted Enter", ["ab\x16\r\x04", "c\r"]],
  ])("%s does not start a known line", (_name, typed) => expectNoFalseClaim(typed));

  test("a line that ctrl+d submits in vi mode was judged", () => expectNoFalseClaim(["\x1b\r", "\r", "a\x04"]));
});
