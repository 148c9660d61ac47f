import { type GitArguments, parseGitArguments, parseGitCommand } from "../../policy/git-command.js";
import { hasGap } from "../../shell/word.js";

/** A git command whose words may have gaps, as far as it decides what is lost. */
export interface GitInvocation extends GitArguments {
  readonly subcommand: string;
  /** The values of `-c`. */
  readonly settings: readonly string[];
  /** All its words are known, and its paths are read in the usual way. */
  readonly isFullyKnown: boolean;
}

const WITH_VALUE: Readonly<Record<string, readonly string[]>> = {
  checkout: ["-b", "-B", "--orphan", "--conflict"],
  switch: ["-c", "-C", "--create", "--force-create", "--orphan", "--conflict"],
  restore: ["-s", "--source", "--conflict"],
  submodule: ["--depth", "-j", "--jobs", "--reference", "--filter"],
  "checkout-index": ["--stage"],
  clean: ["-e", "--exclude"],
};

/** No `words` stand for a program other than git, of which nothing is clear. */
export function gitInvocationOf(words: readonly string[] = []): GitInvocation {
  const { subcommand = "", args = [], location = [], settings = [] } = parseGitCommand(["git", ...words], "/") ?? {};
  const isClear = subcommand !== "" && location.length === 0 && ![subcommand, ...args].some(hasGap);
  const values = Object.hasOwn(WITH_VALUE, subcommand) ? WITH_VALUE[subcommand] : undefined;
  return { ...parseGitArguments(args, values ?? []), subcommand, settings, isFullyKnown: isClear };
}
