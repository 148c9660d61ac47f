import { expect, test } from "vitest";
import { ENDING, promptAt, RUNNING, transition } from "../../../src/terminal/shell/shell-state.js";

const STARTS = { prompt: promptAt(10, "empty"), running: RUNNING, ending: ENDING };
const LOCAL = { offset: 20, hasCommand: true, isRemote: false };
const REMOTE = { ...LOCAL, isRemote: true };
const TYPED = { ...LOCAL, hasCommand: false };

/** Feeds space-separated events to the machine, and gives its last state with the last event's effects. */
function after(start, events, facts) {
  let [state, effects] = [STARTS[start], []];
  for (const event of events.split(" ")) [state, ...effects] = transition(state, event, facts);
  return { state, effects: effects.join(" ") };
}

test.each([
  // A command from `run`.
  ["prompt", "run", LOCAL, "triggered", "hide typeTrigger"],
  ["prompt", "run commandStart", LOCAL, "running", "showCommand beginOutput"],
  ["prompt", "run commandStart outputStart", LOCAL, "running", "beginOutput"],
  ["prompt", "run commandStart commandEnd", LOCAL, "ending", "endTurn finishCommand"],
  ["prompt", "run commandEnd", LOCAL, "ending", "showCommand beginOutput endTurn finishCommand"],
  ["prompt", "run programRuns", LOCAL, "running", "showCommand beginOutput"],
  ["prompt", "run exit", REMOTE, "running", "showCommand beginOutput"],
  // A remote command starts only once its text is sent.
  ["prompt", "run commandStart", REMOTE, "triggered", ""],
  ["prompt", "run shellReads", REMOTE, "triggered", ""],
  ["prompt", "run programRuns", REMOTE, "triggered", ""],
  ["prompt", "run commandSent", REMOTE, "running", "showCommand beginOutput"],
  ["prompt", "run commandSent", LOCAL, "triggered", ""],
  // A command that is queued while the prompt is drawn.
  ["ending", "run", LOCAL, "ending", ""],
  ["ending", "promptEnd", LOCAL, "triggered", "unmute reveal hide typeTrigger"],
  ["ending", "commandEnd", LOCAL, "ending", "endTurn"],
  ["ending", "withdraw", LOCAL, "ending", "finishCommand"],
  ["prompt", "run withdraw", LOCAL, "triggered", ""],
  // The trigger never joins text that is on the line.
  ["prompt", "type run", LOCAL, "clearing", "hide typeCtrlC"],
  ["prompt", "unseenInput run", LOCAL, "clearing", "hide typeCtrlC"],
  ["prompt", "submit continuationEnd run", LOCAL, "clearing", "hide typeCtrlC"],
  ["ending", "unseenInput promptEnd", LOCAL, "clearing", "unmute reveal hide typeCtrlC"],
  ["prompt", "type run commandEnd", LOCAL, "ending", "endTurn dropTypedCommand"],
  ["prompt", "type run commandEnd promptEnd", LOCAL, "triggered", "unmute reveal hide typeTrigger"],
  ["prompt", "type run shellReads shellReads", LOCAL, "clearing", "hide typeCtrlC"],
  ["prompt", "type run shellReads shellReads shellReads", LOCAL, "prompt", "blockCommand finishCommand"],
  ["prompt", "type run shellReads shellReads shellReads run", LOCAL, "clearing", "hide typeCtrlC"],
  // A typed line.
  ["prompt", "submit commandStart", TYPED, "running", "beginOutput"],
  ["prompt", "submit programRuns", TYPED, "running", "revealAfterEcho"],
  ["prompt", "submit commandEnd", TYPED, "ending", "revealAfterEcho endTurn finishCommand"],
  ["prompt", "unseenInput commandStart", TYPED, "running", "beginOutput"],
  ["prompt", "abandon withdraw", TYPED, "clearing", ""],
  // The next prompt.
  ["ending", "promptStart", TYPED, "ending", "hidePreamble"],
  ["ending", "mutePrompt", TYPED, "prompt", "mute reveal"],
  ["ending", "shellReads", TYPED, "prompt", "hideUnmarkedPrompt reveal"],
  // Marks without a key, which any program can print.
  ["running", "promptStart", LOCAL, "running", ""],
  ["running", "promptEnd", LOCAL, "running", "suspectLostHooks"],
  ["running", "mutePrompt", LOCAL, "running", ""],
  ["running", "continuationEnd", LOCAL, "running", ""],
  ["running", "commandStart", LOCAL, "running", ""],
  ["prompt", "commandStart", TYPED, "prompt", ""],
])("from %s, %s (%#)", (start, events, facts, phase, effects) => {
  expect(after(start, events, facts)).toMatchObject({ state: { phase }, effects });
});

test.each([
  ["type unseenInput", { line: "typed" }],
  ["promptStart promptEnd", { end: 10, knownEnds: [10, 20] }],
  ["type promptEnd", { knownEnds: [10] }],
  ["submit shellReads", { line: "typed", isContinued: true, end: 20 }],
  ["unseenInput continuationEnd", { line: "unseen", isContinued: true, end: 10 }],
  ["submit continuationEnd abandon commandEnd promptEnd", { line: "empty", isContinued: false }],
])("after %s the prompt is %j", (events, prompt) => {
  expect(after("prompt", events, TYPED).state).toMatchObject({ phase: "prompt", ...prompt });
});
