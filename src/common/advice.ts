// Hints and errors name tools and arguments, which each toolset calls something else. So they refer to them by a
// placeholder, and are turned into text only when the toolset is known.

/** The core toolset's tools. A sentence that needs one is left out for a toolset that has nothing like it. */
const CORE_TOOLS = {
  run: "terminal_run",
  open: "terminal_open",
  send: "terminal_send",
  sendKey: "terminal_send",
  read: "terminal_read",
  secret: "terminal_secret",
  signal: "terminal_control",
  takeBack: "terminal_control with action takeover",
  list: "terminal_list",
  close: "terminal_close",
  check: "policy_check",
  /** Followed by a change's id. */
  undoChange: "call workspace_undo with change",
  /** Followed by the argument to add. */
  runAgainWith: "call terminal_run again with",
} as const;

/** Its arguments and their values. A toolset with no name of its own for one keeps the core's. */
const CORE_ARGUMENTS = {
  cwd: "cwd",
  waitFor: "wait_for",
  ctrlC: "ctrl+c",
  ptyBackend: "backend pty",
  detach: "action detach",
  takeover: "action takeover",
  wholeCommand: "whole terminal_run command",
} as const;

const CORE_NAMES = { ...CORE_TOOLS, ...CORE_ARGUMENTS };
const NO_SUCH_TOOL = "These tools cannot do more about it: tell the user if the work needs that.";

type NameKey = keyof typeof CORE_NAMES;
interface Placeholder {
  readonly key: NameKey;
}
type Sentence = readonly (string | Placeholder)[];

/** In place of `undoChange`, for an agent that cannot do it. */
export const ASK_FOR_UNDO = "ask the user to run ptygate undo";

/** What a toolset calls each tool and argument. */
export type Vocabulary = Readonly<Partial<Record<NameKey, string>>>;

/** The placeholders, for use in `advice`. */
export const NAME = Object.fromEntries(Object.keys(CORE_NAMES).map((key) => [key, { key }])) as Readonly<
  Record<NameKey, Placeholder>
>;

/** Text with placeholders. Its strings are never searched or rewritten, so they may quote anything. */
export class Advice {
  constructor(readonly sentences: readonly Sentence[]) {}

  mentions(name: Placeholder): boolean {
    return this.sentences.some((sentence) => sentence.includes(name));
  }

  /** Only its sentences with that placeholder. */
  about(name: Placeholder): Advice {
    return new Advice(this.sentences.filter((sentence) => sentence.includes(name)));
  }

  /** Applies `change`, such as masking, to its strings. */
  map(change: (text: string) => string): Advice {
    return new Advice(
      this.sentences.map((parts) => parts.map((part) => (typeof part === "string" ? change(part) : part))),
    );
  }

  toString(vocabulary: Vocabulary = CORE_NAMES): string {
    const names: Vocabulary = { ...CORE_ARGUMENTS, ...vocabulary };
    const rendered = this.sentences.map((parts) =>
      parts.map((part) => (typeof part === "string" ? part : names[part.key])),
    );
    const usable = rendered.filter((parts) => !parts.includes(undefined)).map((parts) => parts.join(""));
    return (usable.length < rendered.length ? [...usable, NO_SUCH_TOOL] : usable).join(" ");
  }

  /** A logged `GateError` is serialized with its `text`. */
  toJSON(): string {
    return this.toString();
  }
}

/** A hint or an error's text. It is a plain string unless it names a tool or an argument. */
export type Message = string | Advice;

/** One sentence, such as advice`Wait with ${NAME.read}.` */
export const advice = (strings: TemplateStringsArray, ...values: (Placeholder | string | number)[]): Advice => {
  const parts = values.map((value) => (typeof value === "number" ? String(value) : value));
  return new Advice([strings.flatMap((text, at) => [text, parts[at] ?? ""])]);
};

/** As `joinSentences`, but keeps placeholders. */
export function joinMessages(...parts: (Message | false | undefined)[]): Message | undefined {
  const given = parts.filter((part): part is Message => !!part);
  if (given.every((part) => typeof part === "string")) return given.join(" ") || undefined;
  return new Advice(given.flatMap((part) => (typeof part === "string" ? [[part]] : part.sentences)));
}

/** Without a vocabulary, in the core toolset's names. */
export const renderMessage = (message: Message | undefined, vocabulary?: Vocabulary): string | undefined =>
  typeof message === "string" ? message : message?.toString(vocabulary);
