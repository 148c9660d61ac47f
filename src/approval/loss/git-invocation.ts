import { type GitArguments, parseGitArguments, parseGitCommand } from "../../policy/git-command.js";
import { hasGap } from "../../shell/word.js";

/** The parts of a git command that decide what is lost. Its words may be partly unknown. */
export interface GitInvocation extends GitArguments {
  readonly subcommand: string;
  /** The values of `-c`. */
  readonly settings: readonly string[];
  /** All its words are known, and no option changes where its paths are resolved. */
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

/** Empty `words` mean a program other than git, about which nothing is known. */
export function gitInvocationOf(words: readonly string[] = []): GitInvocation {
  const { subcommand = "", args = [], location = [], settings = [] } = parseGitCommand(["git", ...words], "/") ?? {};
  const isFullyKnown = subcommand !== "" && location.length === 0 && ![subcommand, ...args].some(hasGap);
  const values = Object.hasOwn(WITH_VALUE, subcommand) ? WITH_VALUE[subcommand] : undefined;
  return { ...parseGitArguments(args, values ?? []), subcommand, settings, isFullyKnown };
}
