/** Core words, as regular expressions, and what a toolset has for each. */
export type Vocabulary = Readonly<Record<string, string>>;

const CORE_ONLY = "terminal_(?:run|open|send|read|secret|control|list|close)|policy_check";
const SENTENCE_END = /(?<=[.!?]) (?=[A-Z]|terminal_|policy_)/;
const OTHERWISE = "These tools cannot do more about it: tell the user if the work needs that.";
const FOR_ALL: Vocabulary = {
  "^wait_for(?= cannot)": "The pattern",
  "whole terminal_run command": "whole command at a shell's prompt",
};

/** How a hint about the sandbox begins to offer `unconfined`. */
export const RUN_AGAIN = "call terminal_run again with";

/** Finds words, and passes over what is quoted or is part of a path or a setting's name. */
const finderOf = (words: string): RegExp => new RegExp(`\`[^\`]*\`|"[^"]*"|(?<![\\w./-])(${words})\\b`, "g");

const coreOnly = finderOf(CORE_ONLY);
const namesCore = (text: string): boolean => [...text.matchAll(coreOnly)].some(([, word]) => word !== undefined);

/** The core's messages name its own tools. This puts in a toolset's, and takes out advice that it has no tool for. */
export function rewording(vocabulary: Vocabulary): (text: string) => string {
  const words = Object.entries({ ...FOR_ALL, ...vocabulary }).map(([from, to]) => [finderOf(from), to] as const);
  return (text) => {
    const renamed = words.reduce((sofar, [from, to]) => sofar.replace(from, (all, word) => (word ? to : all)), text);
    if (!namesCore(renamed)) return renamed;
    return [...renamed.split(SENTENCE_END).filter((sentence) => !namesCore(sentence)), OTHERWISE].join(" ");
  };
}
