// The state machine of a driven shell. It does no I/O: driven-shell.ts feeds it events and performs its effects.
//
//   terminal_run:   prompt → triggered → running → ending → prompt
//   a typed line:   prompt → submitted → running → ending → prompt
//   Ctrl+C at it:   prompt → clearing  ──────────→ ending → prompt

/** What is on the line at the prompt. `unseen` text came from an attached tmux client, not through ptygate. */
type Line = "empty" | "typed" | "unseen";

export interface Prompt {
  readonly phase: "prompt";
  readonly line: Line;
  /** This is the continuation prompt (PS2). */
  readonly isContinued: boolean;
  /** The transcript offset at which the prompt ends. */
  readonly end: number;
  /** The ends up to which the line is known to be only prompt: as first drawn, and as a theme last redrew it. */
  readonly knownEnds: readonly number[];
}

export type ShellState =
  | Prompt
  /** Ctrl+C was typed at `prompt` to discard its line. */
  | { readonly phase: "clearing"; readonly prompt: Prompt; readonly attempts: number }
  /** The trigger was typed. A remote shell has to request the command's text before it can start. */
  | { readonly phase: "triggered"; readonly awaitsRequest: boolean }
  /** A typed line was submitted. Its echo starts at the offset `echoFrom`. */
  | { readonly phase: "submitted"; readonly echoFrom: number }
  /** A command runs, or the start-up files do. `echoFrom`: it started unmarked, so its line's echo may still be unread. */
  | { readonly phase: "running"; readonly echoFrom?: number }
  /** Between a command's end and the next prompt. `line` is what that prompt will start with. */
  | { readonly phase: "ending"; readonly line: Line };

export type Phase = ShellState["phase"];

// The hooks' marks, which marks.ts describes.
type PromptMark = "promptStart" | "promptEnd" | "continuationEnd" | "mutePrompt";
type CommandMark = "commandStart" | "outputStart" | "commandEnd";
/** What ptygate does. `abandon` is a typed Ctrl+C, and `clear` asks for one. */
type Action = "run" | "withdraw" | "commandSent" | "type" | "submit" | "abandon" | "clear";
/** What is observed of the terminal, where no mark comes. */
type Observation = "unseenInput" | "shellReads" | "programRuns" | "exit";
export type ShellEvent = PromptMark | CommandMark | Action | Observation;

type ShellEffect = "typeTrigger" | "typeCtrlC" | "endTurn" | "mute" | "unmute" | "suspectLostHooks";
type CommandEffect = "showCommand" | "beginOutput" | "finishCommand" | "dropTypedCommand" | "blockCommand";
/** Prompts and echo are hidden in the transcript, so that results contain only output. */
type TranscriptEffect = "hide" | "hidePreamble" | "hideUnmarkedPrompt" | "reveal" | "revealAfterEcho";
export type Effect = ShellEffect | CommandEffect | TranscriptEffect;

interface ShellFacts {
  /** The end of the transcript. */
  readonly offset: number;
  /** A command from `run`, as opposed to a typed one, is queued or running. */
  readonly hasCommand: boolean;
  readonly isRemote: boolean;
}

/** The next state, then the effects to perform in order. */
type Step = readonly [ShellState, ...Effect[]];

type Transitions<State> = { readonly [Event in ShellEvent]?: (state: State, facts: ShellFacts) => Step | false };

const MAX_CLEAR_ATTEMPTS = 3;

export const RUNNING: ShellState = { phase: "running" };
export const ENDING: ShellState = { phase: "ending", line: "empty" };

export const promptAt = (end: number, line: Line, isContinued = false): Prompt => ({
  phase: "prompt",
  line,
  isContinued,
  end,
  knownEnds: [end],
});

const clearing = (prompt: Prompt, attempts = 1): ShellState => ({ phase: "clearing", prompt, attempts });

/** The trigger is only typed on an empty line, so any other is cleared first. */
const deliver = (prompt: Prompt, { isRemote }: ShellFacts, ...first: Effect[]): Step =>
  prompt.line === "empty"
    ? [{ phase: "triggered", awaitsRequest: isRemote }, ...first, "hide", "typeTrigger"]
    : [clearing(prompt), ...first, "hide", "typeCtrlC"];

function freshPrompt(line: Line, facts: ShellFacts, first: Effect): Step {
  const prompt = promptAt(facts.offset, line);
  return facts.hasCommand ? deliver(prompt, facts, first, "reveal") : [prompt, first, "reveal"];
}

const START_TRIGGERED: Step = [RUNNING, "showCommand", "beginOutput"];

/**
 * An event that is not listed for a phase, or whose row gives `false`, is ignored. That matters for the prompt marks,
 * which a command can print: they count only where a prompt is due.
 */
const TRANSITIONS: { readonly [P in Phase]: Transitions<Extract<ShellState, { phase: P }>> } = {
  prompt: {
    run: (state, facts) => deliver(state, facts),
    type: (state) => [{ ...state, line: "typed" }],
    submit: (_, { offset }) => [{ phase: "submitted", echoFrom: offset }],
    abandon: (state) => [clearing({ ...state, line: "typed" })],
    clear: (state) => [clearing(state), "hide", "typeCtrlC"],
    unseenInput: (state) => state.line === "empty" && [{ ...state, line: "unseen" }],
    promptStart: (state) => [state, "hide"],
    promptEnd: (state, { offset }) =>
      state.line !== "typed" && [{ ...state, knownEnds: [state.end, offset] }, "reveal"],
    continuationEnd: (state) => [{ ...state, isContinued: true }],
    commandStart: ({ line }) => line !== "empty" && [RUNNING, "beginOutput"],
    commandEnd: () => [ENDING, "endTurn", "finishCommand"],
  },
  clearing: {
    withdraw: (state, { hasCommand }) => hasCommand && [state, "finishCommand"],
    promptStart: (state) => [state, "hide"],
    commandEnd: () => [ENDING, "endTurn", "dropTypedCommand"],
    // The shell ignored the Ctrl+C.
    shellReads: ({ prompt, attempts }) =>
      attempts < MAX_CLEAR_ATTEMPTS
        ? [clearing(prompt, attempts + 1), "hide", "typeCtrlC"]
        : [prompt, "blockCommand", "finishCommand"],
  },
  // Until its text is sent, a command counts as not started, so that nothing typed can get into that text.
  triggered: {
    commandSent: ({ awaitsRequest }) => awaitsRequest && START_TRIGGERED,
    promptStart: (state) => [state, "hide"],
    commandStart: ({ awaitsRequest }) => !awaitsRequest && START_TRIGGERED,
    commandEnd: () => [ENDING, "showCommand", "beginOutput", "endTurn", "finishCommand"],
    shellReads: ({ awaitsRequest }) => !awaitsRequest && START_TRIGGERED,
    programRuns: ({ awaitsRequest }) => !awaitsRequest && START_TRIGGERED,
    exit: () => START_TRIGGERED,
  },
  submitted: {
    promptStart: (state) => [state, "hide"],
    continuationEnd: (_, { offset }) => [promptAt(offset, "typed", true)],
    commandStart: () => [RUNNING, "beginOutput"],
    // A line with a syntax error never starts, but its error message is output.
    commandEnd: () => [ENDING, "revealAfterEcho", "endTurn", "finishCommand"],
    shellReads: (_, { offset }) => [promptAt(offset, "typed", true)],
    programRuns: ({ echoFrom }) => [{ phase: "running", echoFrom }, "revealAfterEcho"],
  },
  running: {
    promptEnd: (state) => [state, "suspectLostHooks"],
    outputStart: (state, { hasCommand }) => hasCommand && [state, "beginOutput"],
    commandEnd: () => [ENDING, "endTurn", "finishCommand"],
  },
  ending: {
    withdraw: (state, { hasCommand }) => hasCommand && [state, "finishCommand"],
    unseenInput: (state) => [{ ...state, line: "unseen" }],
    promptStart: (state) => [state, "hidePreamble"],
    promptEnd: ({ line }, facts) => freshPrompt(line, facts, "unmute"),
    mutePrompt: ({ line }, facts) => freshPrompt(line, facts, "mute"),
    // zsh reports again after a Ctrl+C. A queued command has not run, so it stays queued.
    commandEnd: () => [ENDING, "endTurn"],
    // A theme replaced the prompt, marks included, after the last hook.
    shellReads: ({ line }, facts) => freshPrompt(line, facts, "hideUnmarkedPrompt"),
  },
};

export function transition(state: ShellState, event: ShellEvent, facts: ShellFacts): Step {
  const row = (TRANSITIONS[state.phase] as Transitions<ShellState>)[event];
  return row?.(state, facts) || [state];
}
