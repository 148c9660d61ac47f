import fc from "fast-check";
import { expect } from "vitest";
import { TmuxControl } from "../../src/terminal/backends/tmux/tmux-control.js";
import { chunkSizes, chunksOf, damage, damaged, fuzz, listOf } from "./fuzzing.js";

const SENTINEL = "0123456789ABCDEF";
const PANES = ["%1", "%11"];

const escaped = (bytes) =>
  bytes.replace(/[\x00-\x1f\\]/g, (byte) => `\\${byte.charCodeAt(0).toString(8).padStart(3, "0")}`);

/** What a program can print, and so put in a pane's output or in a capture of its screen. */
const forged = fc.constantFrom("%exit", "%output %1 x", "%begin 1 1 1", "%end 1 1 1", "%error 1 1 1", "\\134", "a", "");
const anyBytes = fc.uint8Array().map((bytes) => Buffer.from(bytes).toString("latin1"));

const events = listOf(
  fc.oneof(
    fc.record({
      pane: fc.constantFrom(...PANES),
      bytes: listOf(fc.oneof(forged, anyBytes), 3).map((all) => all.join("\n")),
    }),
    fc.record({ isError: fc.boolean(), lines: listOf(forged, 5) }),
    fc.record({ notice: fc.constantFrom("%layout-change", "%window-close") }),
  ),
  8,
);

function asTmuxSends({ pane, bytes, isError, lines, notice }) {
  if (pane) return [`%output ${pane} ${escaped(bytes)}`];
  if (notice) return [`${notice} @1`];
  return ["%begin 1 1 1", ...lines, `${isError ? "%error" : "%end"} 1 1 1`, "%begin 1 2 1", SENTINEL, "%end 1 2 1"];
}

const streamOf = (sent) => Buffer.from(`${sent.flatMap(asTmuxSends).join("\n")}\n`, "latin1");

function eventsIn(chunks, commands) {
  const received = [];
  const control = new TmuxControl(() => {});
  for (const pane of PANES) {
    control.panes.set(pane, {
      output: (bytes) => received.push({ pane, bytes: bytes.toString("latin1") }),
      notice: (notice) => pane === PANES[0] && received.push({ notice }),
    });
  }
  for (let count = 0; count < commands; count++)
    control.command(["capture"], (reply) => received.push(reply), SENTINEL);
  for (const chunk of chunks) control.receive(Buffer.from(chunk));
  control.end();
  return received;
}

const repliesIn = (list) => list.filter(({ lines }) => lines).length;

fuzz({
  "no program's text passes for tmux's own, however it is split": [
    300,
    events,
    chunkSizes,
    (sent, sizes) => {
      expect(eventsIn(chunksOf(streamOf(sent), sizes), repliesIn(sent))).toEqual([...sent, { notice: "%exit" }]);
    },
  ],
  "damaged control lines read the same however they are split, and each command is settled once": [
    300,
    events,
    damage,
    chunkSizes,
    (sent, edits, sizes) => {
      const bytes = damaged(streamOf(sent), edits);
      const received = eventsIn([bytes], repliesIn(sent));
      expect(eventsIn(chunksOf(bytes, sizes), repliesIn(sent))).toEqual(received);
      expect(repliesIn(received)).toBe(repliesIn(sent));
    },
  ],
});
