import { dirname } from "node:path";
import { setImmediate } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { withCleanups } from "../support/cleanup.js";
import { soakSize } from "../support/soak.js";
import { applyOperations, fileOperation } from "../support/undo/file-operations.js";
import { limitWatches, trackedWorkspace } from "../support/undo/tracked-workspace.js";
import { differingPaths } from "../support/undo/tree-snapshot.js";

const FILES = { "a/a": "one", "a/b/a": "two", "a/b/b": "three", "a.b": "four", "b/a": "five", "b/b/a": "six" };

const weighted = (weights) =>
  fc.oneof(...Object.entries(weights).map(([value, weight]) => ({ arbitrary: fc.constant(value), weight })));
const operations = fc.array(fileOperation, { maxLength: 5 });

/** An outside edit, and then a command in two halves. */
const round = fc.record({
  outside: fc.oneof(fc.constant([]), operations),
  afterOutside: weighted({ nothing: 20, poll: 8, restart: 1, kill: 1 }),
  first: operations,
  between: weighted({ nothing: 20, poll: 4, checkpoint: 6, kill: 1 }),
  second: operations,
});

const isDirectory = (entry) => entry?.startsWith("directory");
const contentOf = (entry) => entry?.replace(/ \d+ /, " ");
const isUnder = (path, other) => path === other || path.startsWith(`${other}/`);

/** A directory that came or went with its files has no line. */
function expectedLines(before, after) {
  const paths = differingPaths(before, after);
  const isImplied = (path) => !(before[path] && after[path]) && paths.some((other) => dirname(other) === path);
  const kindOf = (path) => (before[path] ? (after[path] ? "modified" : "deleted") : "created");
  return paths.filter((path) => !isImplied(path)).map((path) => `${kindOf(path)} ${path}`);
}

async function play(tracked, rounds) {
  const { workspace, snapshot } = tracked;
  const interrupt = (how) => (how in tracked ? tracked[how]() : how === "nothing" || tracked.request(how));
  const commands = [];
  await tracked.request("checkpoint");
  for (const { outside, afterOutside, first, between, second } of rounds) {
    // The checks tell rounds apart by their times, which are whole milliseconds.
    for (const now = Date.now(); Date.now() <= now + 1; ) await setImmediate();
    const previous = snapshot();
    applyOperations(workspace, outside);
    await interrupt(afterOutside);
    const before = snapshot();
    let middle;
    const command = await tracked.run(async () => {
      applyOperations(workspace, first);
      await interrupt(between);
      middle = snapshot();
      const hasNewLink = first.some(([name]) => name === "link") && between !== "checkpoint";
      applyOperations(workspace, hasNewLink ? [] : second);
    });
    const after = snapshot();
    expect(command.files).toEqual(expectedLines(before, after));
    expect(command.change).toBe(command.files.length > 0 ? command.id : undefined);
    commands.push({ ...command, before, middle, after, editedBefore: differingPaths(previous, before) });
  }
  return commands;
}

/** Gives `check` the tree before and after an undo, and then takes the undo back. */
async function tryUndo(tracked, selection, check) {
  const now = tracked.snapshot();
  const undone = await tracked.undo(selection);
  expect(undone.failed).toEqual([]);
  check(now, tracked.snapshot(), undone);
  if (undone.steps.length > 0) expect(await tracked.undo({ id: undone.id })).toMatchObject({ failed: [], skipped: [] });
  expect(tracked.snapshot()).toEqual(now);
}

async function checkOneUndo(tracked, { id, before, middle, after }, choice) {
  const changed = differingPaths(before, after);
  await tryUndo(tracked, { id }, (now, result, { skipped }) => {
    for (const path of Object.keys(now).filter((path) => !isDirectory(now[path]))) {
      const isItsWork = [middle, after].some((tree) => tree[path] === now[path] && tree[path] !== before[path]);
      if (!isItsWork) expect(contentOf(result[path]), path).toBe(contentOf(now[path]));
    }
    const isSkipped = (path) => skipped.some((line) => line.startsWith(`${path} (`));
    for (const path of changed.filter((path) => now[path] === after[path] && !isSkipped(path)))
      expect(result[path], path).toBe(before[path]);
  });
  await tryUndo(tracked, { id, force: true }, (_now, result) => {
    for (const path of changed.filter((path) => before[path]?.startsWith("file")))
      if (contentOf(before[path]) !== contentOf(after[path]))
        expect(contentOf(result[path]), path).toBe(contentOf(before[path]));
  });
  const chosen = changed[choice % changed.length];
  await tryUndo(tracked, { id, paths: [chosen] }, (now, result) => {
    const others = Object.keys(now).filter((path) => !isUnder(path, chosen));
    for (const path of others) expect(contentOf(result[path]), path).toBe(contentOf(now[path]));
  });
}

async function checkUndoSince(tracked, commands) {
  const lastEdit = commands.findLastIndex(({ editedBefore }, at) => at === 0 || editedBefore.length > 0);
  const first = commands.slice(lastEdit).find(({ change }) => change);
  if (first) await tryUndo(tracked, { since: first.startedAt }, (_now, result) => expect(result).toEqual(first.before));
  await tryUndo(tracked, { since: 0 }, (now, result) => {
    const { editedBefore, before } = commands[lastEdit];
    const isKept = (path) => commands.slice(lastEdit).every(({ after }) => after[path] === before[path]);
    const isNew = (path) =>
      commands
        .slice(0, lastEdit)
        .every((one) => ![one.middle, one.after].some((tree) => contentOf(tree[path]) === contentOf(before[path])));
    for (const path of editedBefore.filter((path) => before[path]?.startsWith("file") && isKept(path) && isNew(path)))
      expect(contentOf(result[path]), path).toBe(contentOf(now[path]));
  });
}

async function checkRounds(isPolled, rounds, choice) {
  const tracked = trackedWorkspace({ files: FILES });
  const initial = tracked.snapshot();
  if (isPolled) expect((await tracked.request("status")).polled).toBeGreaterThan(0);
  const commands = await play(tracked, rounds);
  // An outside edit is recorded just before a command starts, so it is the older of two with one time.
  const rank = ({ startedAt, kind }) => startedAt + (kind === "outside" ? 0 : 0.5);
  const history = (await tracked.request("list", { includeOutside: true })).sort((a, b) => rank(b) - rank(a));
  const effective = commands.filter(({ change }) => change);
  if (effective.length > 0) {
    await checkUndoSince(tracked, commands);
    await checkOneUndo(tracked, effective[choice % effective.length], choice);
  }
  for (const { id } of history) {
    const command = commands.find((other) => other.id === id);
    if (command) expect(tracked.snapshot()).toEqual(command.after);
    expect(await tracked.undo({ id })).toMatchObject({ failed: [], skipped: [] });
    if (command) expect(tracked.snapshot()).toEqual(command.before);
  }
  expect(tracked.snapshot()).toEqual(initial);
  expect(tracked.changes.problem).toBeUndefined();
}

test.each([
  { how: "with inotify", seed: 1, runs: 8 },
  { how: "past the limit on watches", seed: 2, runs: 4, maxWatches: 3 },
  { how: "without inotify", seed: 3, runs: 4, maxWatches: 0 },
])(
  "$how, random commands and outside edits are told apart, and undo restores each earlier state",
  { timeout: soakSize(120_000, 600_000) },
  async ({ seed, runs, maxWatches }) => {
    const isPolled = maxWatches !== undefined;
    if (isPolled) limitWatches(maxWatches);
    const property = fc.asyncProperty(
      fc.array(round, { minLength: 1, maxLength: 12, size: "max" }),
      fc.nat(99),
      (...given) => withCleanups(() => checkRounds(isPolled, ...given)),
    );
    await fc.assert(property, {
      seed: soakSize(seed, undefined),
      numRuns: soakSize(runs, 10 * runs),
      endOnFailure: true,
    });
  },
);

test.each([{ how: "with inotify" }, { how: "without inotify", maxWatches: 0 }])(
  "$how, nothing is missed when files change while the tracker compares them",
  { timeout: soakSize(120_000, 600_000) },
  async ({ maxWatches }) => {
    if (maxWatches !== undefined) limitWatches(maxWatches);
    const { workspace, run, undo, request, snapshot } = trackedWorkspace({ files: FILES });
    const withoutLinks = fileOperation.filter(([name]) => name !== "link");
    const property = fc.asyncProperty(fc.array(withoutLinks, { minLength: 60, maxLength: 60 }), async (operations) => {
      const before = snapshot();
      const { files, id } = await run(async () => {
        const checkpoints = operations.map((operation, at) => {
          applyOperations(workspace, [operation]);
          return at % 3 === 0 && request("checkpoint");
        });
        await Promise.all(checkpoints);
      });
      expect(files).toEqual(expectedLines(before, snapshot()));
      expect(await undo({ id })).toMatchObject({ failed: [], skipped: [] });
      expect(snapshot()).toEqual(before);
    });
    await fc.assert(property, { seed: soakSize(4, undefined), numRuns: soakSize(8, 300), endOnFailure: true });
  },
);
