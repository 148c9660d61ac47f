// Judging blocks the daemon, so its work is bounded. A quick pass analyzes a request first, and summarizes whatever
// exceeds a quick limit. If anything did, an exact pass follows, with no summaries. A request that the exact pass cannot
// finish is "too complex". So a limit can slow a verdict or make it ask, but never lets a rule miss.
import { GateError } from "../common/errors.js";

/** Past one of these, the quick pass continues with a summary. */
const QUICK = {
  /** Matches of one glob, each of which is resolved and matched against the rules. */
  globMatches: 500,
  /** Numbers in one brace range. */
  numbers: 16,
  /** Times that a `for` body is walked, multiplied through nested loops. */
  loopRounds: 48,
  /** Matches of a glob for which a `for` body is walked. */
  loopMatches: 4,
  /** Times that a `while` body is walked until its variables stop changing. */
  loopPasses: 3,
  /** Known variables. Each assignment copies the table. */
  variables: 64,
  /** Directories that the shell could be in. Each relative path is resolved in all of them. */
  directories: 4,
  /** Characters in a directory's path, which each `cd` copies. */
  directoryLength: 4096,
  /** Entries of the `pushd` stack, which each push copies. */
  directoryStack: 9,
  /** Items of an array, which each append copies. */
  arrayItems: 256,
  /** Characters in `${x%glob}`, which tries every length. */
  trimmedLength: 512,
  /** Characters that `${x//a/b}` could produce. */
  replacedLength: 65_536,
  /** Characters in IFS, each of which splits the text once. */
  separators: 16,
  /** `-name` alternatives of one `find`, each of which repeats its `-exec`. */
  findNames: 8,
  /** Items for which `xargs -I` starts a command. */
  fedItems: 32,
  /** Parts of an argument such as `a=b,c:d`, each of which may be a path. */
  pathPieces: 8,
  /** Output options of a downloader, each of which may be the directory for every URL. */
  downloadFolders: 2,
};

export type QuickLimit = keyof typeof QUICK;

/** Past one of these, a pass stops. */
interface PassLimits {
  /** Units of work, on top of an allowance for the request's length. */
  readonly work: number;
  /** Extra units available only to glob matches and number ranges, so that nothing else makes a pass long. */
  readonly listWork: number;
  /** Commands and assignments, each of which is matched against the rules. */
  readonly steps: number;
  /** Directory entries that all globs together are compared with. */
  readonly globNames: number;
}

export interface Limits {
  readonly quick: Readonly<Record<QuickLimit, number>>;
  readonly quickPass: PassLimits;
  readonly exactPass: PassLimits;
  /** Entries listed from one directory. A glob in a larger one is too complex. */
  readonly directoryNames: number;
  /** Text that takes longer to parse is too complex. */
  readonly parseTimeoutMs: number;
  /** Past these, every path counts as tracked by git, so none is disposable. */
  readonly git: { readonly repositories: number; readonly comparisons: number };
}

export const LIMITS: Limits = {
  quick: QUICK,
  quickPass: { work: 400_000, listWork: 0, steps: 10_000, globNames: 50_000 },
  exactPass: { work: 3_000_000, listWork: 24_000_000, steps: 120_000, globNames: 1_000_000 },
  directoryNames: 250_000,
  parseTimeoutMs: 3000,
  git: { repositories: 4, comparisons: 5_000_000 },
};

/** A longer or deeper request is refused, at every level. */
export const MAX_COMMAND_BYTES = 1024 * 1024;
export const MAX_NESTING = 64;
/** An upstream call with more paths and commands is refused. */
export const MAX_JUDGED_VALUES = 1000;
/** A glob with a longer path segment is too complex, since compiling it takes quadratic time. */
export const MAX_GLOB_PART_LENGTH = 4096;
/** Typed text with more possible interpretations of its pending input is too complex. Each one costs a verdict. */
export const MAX_DRAFTS = 8;
/** A call with more statements separated by Ctrl+C is too complex. */
export const MAX_SUBMISSIONS = 16;
/** A longer unfinished statement at a client's prompt is too complex. It is judged again with each line. */
export const MAX_STATEMENT_LENGTH = 32_768;
/** A tree with more entries is assumed to contain work that is older than the command. */
export const MAX_OLDER_WORK_ENTRIES = 20_000;
/**
 * Each `cd` that may fail doubles the possible directories. Past this many, a `cd` from one missing directory to
 * another gives an unknown directory. With custom path rules, all are tracked.
 */
export const MAX_ABSENT_DIRECTORIES = 64;

/** The kernel's own limits. */
export const PATH_MAX = 4096;
export const NAME_MAX = 255;
export const MAX_SYMLINKS = 40;

export const overLimit = (subject: "command" | "call", why: string, next = "Send it in smaller parts."): GateError =>
  new GateError("invalid", { what: `The ${subject} was refused.`, why, next });

export const tooDeep = (): GateError =>
  overLimit("command", `It is nested more than ${MAX_NESTING} levels deep.`, "Split it into simpler commands.");
