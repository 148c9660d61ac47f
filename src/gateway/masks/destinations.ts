// Where the text of a request may end up.
import type { Command, Redirect } from "unbash";
import { tryOrUndefined } from "../../common/errors.js";
import { nodesOf, syntaxOf } from "../../shell/syntax.js";
import { lastName } from "../../shell/word.js";

export interface Destinations {
  /** What may be written: the request's text, without what is only searched for or goes into a commit message. */
  readonly text: string;
  /** Files that it visibly overwrites or appends to. */
  readonly replaced: readonly string[];
  readonly appended: readonly string[];
  /** The text of programs whose writes cannot be determined. Any word of it may name a file. */
  readonly opaque?: string;
  /** One of those programs is given a pattern or a variable, so it may write to files that no word names. */
  readonly hasUnnamedFiles?: boolean;
  /** The directories that it changes to, in order. */
  readonly directories: readonly string[];
}

/** These write only where they are redirected to, or for tee, to their operands. `isPlain` has two exceptions. */
const PLAIN = new Set("cat echo printf tee cd pushd mkdir ls head tail wc cut tr sort uniq test [ true :".split(" "));
const SEARCHES = /^([efz]?grep|rg|ag|ack)$/;
/** These only print, unless an argument matches `FILTER_WRITES`. */
const FILTERS = /^(sed|[gm]?awk|jq|diff|cmp)$/;
const FILTER_WRITES = /^-[a-zA-Z]*[if]|^--(in|file)|[>|] *["$a-z]|(>|\| ) *[(A-Z_]|system|(^|[\W\dgip])[wW] /;
const GIT_NO_FILES = /^(grep|log|commit|tag|notes|add|status|diff|show|blame|push)$/;
const SUBSTITUTION = /CommandExpansion|ProcessSubstitution/;
const PATTERN = /[$`*?{]/;
const DOCUMENT_OR_TEST =
  /\.(md|mdx|rst|adoc|snap)$|(^|\/)(docs?|tests?|specs?|__tests__|fixtures|testdata)\/|[._](test|spec)\.\w+$|(^|\/)test_[^/]*$/i;
const SCRIPT = /\.(sh|bash|py|[cm]?[jt]s|rb|pl|sed|awk|patch|diff)$/;

/** A mask in such a file is usually an example, and nothing reads a credential from one. */
export const isDocumentOrTest = (path: string): boolean => DOCUMENT_OR_TEST.test(path);

export const isPattern = (path: string): boolean => PATTERN.test(path);

export const opaqueText = (text: string, names = ""): Destinations => ({
  text,
  replaced: [],
  appended: [],
  opaque: `${names}\n${text}`,
  directories: [],
});

const argvOf = ({ name, args }: Command): string[] =>
  [...(name ? [name] : []), ...args].map((word) => (word.type === "Word" ? word.value : word.text));

function isPlain([name = "", ...args]: readonly string[]): boolean {
  if (name === "sort") return !args.some((arg) => /^(-[a-zA-Z]*|--)o/.test(arg));
  return name === "uniq" ? args.filter((arg) => !/^(-.|\d+$)/.test(arg)).length < 2 : PLAIN.has(name);
}

/** It changes no file, and a mask in it is part of a message or a query. */
function isVersionControl(argv: readonly string[]): boolean {
  if (argv.some((word) => /^--(format|pretty)=/.test(word) && word.includes("REDACTED"))) return false;
  if (argv[0] === "gh") return argv[1] === "pr" || argv[1] === "issue";
  const subcommand = argv.find((word, at) => at > 0 && !word.startsWith("-") && !/^-[Cc]$/.test(argv[at - 1] ?? ""));
  return lastName(argv[0] ?? "") === "git" && GIT_NO_FILES.test(subcommand ?? "");
}

/** Also behind a wrapper, such as xargs or `find -exec`. */
function onlySearches(argv: readonly string[]): boolean {
  const firstMask = argv.findIndex((word) => word.includes("REDACTED"));
  const before = argv.slice(0, firstMask < 0 ? 2 : firstMask).map((word) => (word.includes("=") ? "" : lastName(word)));
  const [program = ""] = before;
  return (
    !PLAIN.has(program) &&
    !FILTERS.test(program) &&
    before.slice(before.lastIndexOf("-exec") + 1).some((word) => SEARCHES.test(word)) &&
    !argv.some((word) => /^(-r|--replace)/.test(word) && program === "rg")
  );
}

const isOutput = ({ operator, target }: Redirect): boolean =>
  operator.includes(">") && !/^(\d+|-|\/dev\/(null|stdout|stderr|tty))$/.test(target?.value ?? "-");

type Range = { readonly pos: number; readonly end: number };

const bodiesOf = ({ redirects }: Command): Range[] =>
  redirects.flatMap((one) => (one.type === "HereDoc" ? one.body : []));

function without(text: string, ranges: readonly Range[]): string {
  let [kept, at] = ["", 0];
  for (const { pos, end } of ranges.toSorted((one, other) => one.pos - other.pos)) {
    kept += `${text.slice(at, Math.max(at, pos))}\n`;
    at = Math.max(at, end);
  }
  return kept + text.slice(at);
}

/** The ranges that contain none of the ascending `positions`. */
function withNoneOf(positions: readonly number[], ranges: readonly Range[]): Range[] {
  let next = 0;
  return ranges
    .toSorted((one, other) => one.pos - other.pos)
    .filter(({ pos, end }) => {
      while ((positions[next] ?? Infinity) < pos) next++;
      return (positions[next] ?? Infinity) >= end;
    });
}

export function destinationsOf(source: string): Destinations {
  const syntax = tryOrUndefined(() => syntaxOf(source));
  if (!syntax || syntax.error === "invalid") return opaqueText(source);
  const nodes = nodesOf(syntax.script);
  const [replaced, appended, directories]: [string[], string[], string[]] = [[], [], []];
  const [queries, documents]: [Range[], Range[]] = [[], []];
  /** Where something may write inside a substitution that contains a mask, in order. A query around it also writes. */
  const writes: number[] = [];
  let maskedUntil = 0;
  const noteWrite = ({ pos }: Range): unknown => pos < maskedUntil && writes.push(pos);
  let [isOpaque, hasFilter, hasUnnamedFiles] = [false, false, false];
  for (const node of nodes.toSorted((one, other) => one.pos - other.pos)) {
    const isOutermost = SUBSTITUTION.test(node.type) && node.end > maskedUntil;
    if (isOutermost && source.slice(node.pos, node.end).includes("REDACTED")) maskedUntil = node.end;
    if (node.type === "Redirect" && isOutput(node)) {
      (node.operator.endsWith(">>") ? appended : replaced).push(node.target?.value ?? "");
      noteWrite(node);
    }
    if (node.type !== "Command") continue;
    const argv = argvOf(node);
    const [name = "", ...args] = argv;
    const operands = args.filter((arg) => !arg.startsWith("-"));
    if (name === "cd" || name === "pushd") directories.push(operands[0] ?? "~");
    if (name === "tee") {
      (args.includes("-a") ? appended : replaced).push(...operands);
      noteWrite(node);
    }
    if (isVersionControl(argv)) queries.push(node, ...bodiesOf(node));
    // Its input may be printed again, so only its arguments count as a query.
    else if (onlySearches(argv)) queries.push(...node.args);
    else if (FILTERS.test(name) && !args.some((arg) => FILTER_WRITES.test(arg))) hasFilter = true;
    else if (!isPlain(argv)) {
      isOpaque = true;
      noteWrite(node);
      const paths = operands.filter((arg) => !/\s|REDACTED/.test(arg) && !isDocumentOrTest(arg));
      hasUnnamedFiles ||= name === "xargs" || name === "find" || paths.some(isPattern);
    }
    const isToDocument = node.redirects.some(
      (one) => one.type === "Redirect" && isDocumentOrTest(one.target?.value ?? ""),
    );
    if (name === "cat" && isToDocument) documents.push(...bodiesOf(node));
  }
  const searches = withNoneOf(writes, queries);
  const targets = [...replaced, ...appended];
  // A filter's output may be the new content of the file that it read.
  isOpaque ||= hasFilter && targets.length > 0;
  isOpaque ||= [...targets, ...directories].some(isPattern);
  // A script or a patch that is written now is run by a later call, which shows no mask.
  isOpaque ||= targets.some((path) => SCRIPT.test(path) && !isDocumentOrTest(path));
  const opaque = isOpaque ? without(source, [...searches, ...documents]) : undefined;
  return { text: without(source, searches), replaced, appended, opaque, hasUnnamedFiles, directories };
}
