// Where the text of a request may end up.
import type { Command, Redirect } from "unbash";
import { ifVisible } from "../../common/processes.js";
import { nodesOf } from "../../shell/nodes.js";
import { syntaxOf } from "../../shell/syntax.js";
import { lastName } from "../../shell/word.js";

export interface Destinations {
  /** What may be written: the request's text, without what is only searched for or goes into a commit message. */
  readonly text: string;
  /** Files that it plainly replaces, and adds to. */
  readonly replaced: readonly string[];
  readonly appended: readonly string[];
  /** The text of programs whose writes cannot be told. Any word of it may name a file. */
  readonly opaque?: string;
  /** The directories that it changes to, in order. */
  readonly directories: readonly string[];
}

/** These write only where they are redirected to, or for tee, to their operands. */
const PLAIN = new Set("cat echo printf tee cd mkdir ls head tail wc cut tr sort uniq test [ true :".split(" "));
const SEARCHES = /^([efz]?grep|rg|ag|ack)$/;
const GIT_NO_FILES = /^(grep|log|commit|tag|notes)$/;
const DOCUMENT_OR_TEST =
  /\.(md|mdx|rst|adoc|snap)$|(^|\/)(docs?|tests?|specs?|__tests__|fixtures|testdata)\/|[._](test|spec)\.\w+$|(^|\/)test_[^/]*$/i;
const SCRIPT = /\.(sh|bash|py|[cm]?[jt]s|rb|pl|sed|awk|patch|diff)$/;

/** Text in these is about masks as a rule, and nothing reads a credential from them. */
export const isDocumentOrTest = (path: string): boolean => DOCUMENT_OR_TEST.test(path);

export const opaqueText = (text: string, names = ""): Destinations => ({
  text,
  replaced: [],
  appended: [],
  opaque: `${names}\n${text}`,
  directories: [],
});

const argvOf = ({ name, args }: Command): string[] =>
  [...(name ? [name] : []), ...args].map((word) => (word.type === "Word" ? word.value : word.text));

/** Also behind a wrapper, such as xargs or `find -exec`. */
function onlySearches(argv: readonly string[]): boolean {
  const firstMask = argv.findIndex((word) => word.includes("REDACTED"));
  const before = (firstMask < 0 ? argv.slice(0, 2) : argv.slice(0, firstMask)).map(lastName);
  if (before[0] === "git") return before.some((word) => GIT_NO_FILES.test(word));
  return (
    before.some((word) => SEARCHES.test(word)) &&
    !argv.some((word) => /^(-r|--replace)/.test(word) && before[0] === "rg")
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

export function destinationsOf(source: string): Destinations {
  const syntax = ifVisible(() => syntaxOf(source));
  if (!syntax || syntax.fault === "invalid") return opaqueText(source);
  const nodes = nodesOf(syntax.script);
  const [replaced, appended, directories]: [string[], string[], string[]] = [[], [], []];
  const [searches, documents]: [Range[], Range[]] = [[], []];
  let isOpaque = false;
  for (const node of nodes.toSorted((one, other) => one.pos - other.pos)) {
    if (node.type === "Redirect" && isOutput(node))
      (node.operator.endsWith(">>") ? appended : replaced).push(node.target?.value ?? "");
    if (node.type !== "Command") continue;
    const argv = argvOf(node);
    const [name = "", ...args] = argv;
    const operands = args.filter((arg) => !arg.startsWith("-"));
    if (name === "cd") directories.push(operands[0] ?? "~");
    if (name === "tee") (args.includes("-a") ? appended : replaced).push(...operands);
    if (onlySearches(argv)) searches.push(node, ...bodiesOf(node));
    else isOpaque ||= !PLAIN.has(name);
    const isToDocument = node.redirects.some(
      (one) => one.type === "Redirect" && isDocumentOrTest(one.target?.value ?? ""),
    );
    if (name === "cat" && isToDocument) documents.push(...bodiesOf(node));
  }
  const targets = [...replaced, ...appended];
  isOpaque ||= [...targets, ...directories].some((path) => /[$`*?{]/.test(path));
  // A script or a patch that is written now is run by a later call, which shows no mask.
  isOpaque ||= targets.some((path) => SCRIPT.test(path) && !isDocumentOrTest(path));
  const opaque = isOpaque ? without(source, [...searches, ...documents]) : undefined;
  return { text: without(source, searches), replaced, appended, opaque, directories };
}
