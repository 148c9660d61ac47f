import { expect, test } from "vitest";
import { ReplyCheck } from "../../src/undo/reply-check.js";

const origin = { id: "chg-1", kind: "command", command: "make", startedAt: 1, principal: "alice" };
const files = [{ path: "a", change: "created" }];
const replyWith = (change) => ({
  recorded: [{ origin, files, omitted: 0, overlaps: [], overwritten: [], unsaved: [], ...change }],
  state: { bytes: 0 },
});

function toldAboutOne() {
  const check = new ReplyCheck();
  check.note({ op: "checkpoint", args: null, suspects: [{ origin }], active: [] });
  return check;
}

test("a tracker cannot put another person's name on a change", () => {
  const forged = { ...origin, principal: "bob", by: "root" };
  const reply = toldAboutOne().checked({
    ...replyWith({ origin: forged }),
    autorun: { origin: forged, withheld: [], problems: [] },
  });
  expect([reply.recorded[0].origin, reply.autorun.origin]).toEqual([origin, origin]);
});

test.each([
  ["a command that it was not told about", { origin: { ...origin, id: "chg-2" } }],
  ["a file with more than a path", { files: [{ ...files[0], content: "secret" }] }],
  ["no list of files", { files: null }],
])("a reply with %s is rejected", (_name, change) => {
  expect(() => toldAboutOne().checked(replyWith(change))).toThrow();
});
