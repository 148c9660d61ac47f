// Analyzes the arguments of an upstream tool call as paths, shell commands and SQL.

import { basename, isAbsolute, join, normalize, resolve } from "node:path/posix";
import { expandHome } from "../../common/locations.js";
import { MAX_COMMAND_BYTES, MAX_JUDGED_VALUES, overLimit, PATH_MAX } from "../../shell/limits.js";
import { shellTextOf } from "../../shell/shell-text.js";
import { lineScope, type Scope } from "../../shell/walk/scope.js";
import type { State } from "../../shell/walk/state.js";
import { type WordGlob, wordGlob } from "../../shell/word-glob.js";
import type { Facts } from "../facts.js";
import { memoize } from "../memoize.js";
import type { UpstreamCall } from "../request.js";
import { listOf } from "../rules/rule-schema.js";
import type { ArgumentDeclaration } from "../upstream/upstream-schema.js";
import { percentDecoded } from "../upstream/upstream-secrets.js";
import type { CommandAnalyzer } from "./command-analyzer.js";
import { PathCollector } from "./path-collector.js";
import { stepOf } from "./step.js";

/** An argument with such a name is treated as a path, unless an `[[argument]]` declares it as something else. */
const PATH_NAME =
  /^(source|destination|src|dest|cwd|uri)$|(^|[-_])(path|file|filename|filepath|dir|directory|folder)s?$/i;

const isObject = (value: unknown): value is Record<string, unknown> => typeof value === "object" && value !== null;

/** Some servers accept a list or an object encoded as JSON text. */
function withParsedJson(value: unknown): unknown[] {
  if (Array.isArray(value)) return value.flatMap(withParsedJson);
  if (typeof value !== "string" || !/^\s*[[{]/.test(value)) return [value];
  try {
    return [value, ...withParsedJson(JSON.parse(value))];
  } catch (error) {
    // A stack overflow from deep nesting must not make the value count as plain text.
    if (!(error instanceof SyntaxError)) throw error;
    return [value];
  }
}

/** The values under a dotted name, as text. Case is ignored, as servers written in Go ignore it. */
export function valuesAt(args: UpstreamCall["arguments"], name: string): string[] {
  // A key may contain dots, and then matches several parts of the name.
  const under = (value: unknown, keys: readonly string[]): unknown[] => {
    if (keys.length === 0) return [value];
    return Object.entries(isObject(value) ? value : {}).flatMap(([own, inner]) => {
      const steps = keys[0] === "*" ? ["*"] : foldedName(own).split(".");
      const isPrefix = steps.length <= keys.length && steps.every((step, at) => keys[at] === "*" || keys[at] === step);
      return isPrefix ? withParsedJson(inner).flatMap((one) => under(one, keys.slice(steps.length))) : [];
    });
  };
  return under(args, foldedName(name).split(".")).flatMap((value) =>
    value === null ? [] : isObject(value) ? JSON.stringify(value) : String(value),
  );
}

/** Goes through upper case, so that the long s and the Kelvin sign fold too. */
export const foldedName = (name: string): string => name.toUpperCase().toLowerCase();

/** Every value at any depth, as text. */
export const leavesOf = (value: unknown): string[] =>
  isObject(value) ? Object.values(value).flatMap(leavesOf) : value === null ? [] : [String(value)];

/** An argument named `file` may be a file's content instead of its path. */
const mayBePath = (value: unknown): value is string => typeof value === "string" && normalize(value).length <= PATH_MAX;

const isPathName = (name: string): boolean => PATH_NAME.test(name.replace(/(?<=[a-z])(?=[A-Z])/g, "_"));

/** The values, at any depth, whose keys are named like paths. */
const pathsInside = (value: unknown): string[] =>
  Object.entries(isObject(value) ? value : {}).flatMap(([name, inner]) => [
    ...(isPathName(name) ? [inner].flat().filter(mayBePath) : []),
    ...pathsInside(inner),
  ]);

export const toolGlobOf: (declaration: ArgumentDeclaration) => WordGlob = memoize(
  ({ tool }: ArgumentDeclaration): WordGlob => wordGlob(listOf(tool)),
);

interface TypedArgument extends Omit<ArgumentDeclaration, "tool" | "name"> {
  readonly values: readonly string[];
  /** False for an optional argument that is only named like a path, which could be a decoy. */
  readonly identifiesTarget: boolean;
}

function typedArgumentsOf(tool: string, call: UpstreamCall, { policy }: Facts): TypedArgument[] {
  const declared = policy.arguments.filter((one) => [tool, ...call.aliases].some((name) => toolGlobOf(one).test(name)));
  const known = new Set(declared.flatMap(({ name }) => listOf(name)).map(foldedName));
  const guessed = Object.keys(call.arguments).filter((name) => isPathName(name) && !known.has(foldedName(name)));
  if (guessed.length > MAX_JUDGED_VALUES) throw tooManyValues();
  const is = call.annotations.includes("writes") ? "write" : "path";
  const typedArguments = [
    ...declared.flatMap((one) =>
      listOf(one.name).map(
        (name): TypedArgument => ({ ...one, values: valuesAt(call.arguments, name), identifiesTarget: true }),
      ),
    ),
    ...guessed.map(
      (name): TypedArgument => ({
        is,
        values: withParsedJson(call.arguments[name]).filter(mayBePath),
        identifiesTarget: call.required.includes(name),
      }),
    ),
  ];
  // A nested path may be data, such as an HTTP route, so it never counts as a write.
  const inner = new Set(pathsInside(Object.values(call.arguments)));
  for (const { values } of typedArguments) for (const value of values) inner.delete(value);
  return [...typedArguments, { is: "path", values: [...inner], identifiesTarget: false }];
}

const tooManyValues = (): Error =>
  overLimit("call", `It has more than ${MAX_JUDGED_VALUES} paths and commands, or more than 1 MB of them.`);

/** The ways a server may interpret a path: trimmed, as a `file:` URL (parsed, or with the prefix cut), or with home expanded. */
function spellingsOf(given: string, home: string): string[] {
  const url = URL.canParse(given) ? new URL(given) : undefined;
  const bare = given.trim().replace(/^(["'])(.*)\1$/s, "$2");
  const stripped = bare.replace(/^file:(\/\/(localhost(?=\/))?)?/i, "");
  const texts = url?.protocol === "file:" ? [percentDecoded(url.pathname), percentDecoded(stripped)] : [given, bare];
  const withHomeExpanded = (text: string): string => {
    const [first = ""] = text.split("/", 1);
    return /^(~|\$HOME|\$\{HOME\})$/.test(first) || first === `~${basename(home)}`
      ? home + text.slice(first.length)
      : text;
  };
  return [...new Set(texts.map(withHomeExpanded))];
}

const exists = (path: string, { disk }: CommandAnalyzer): boolean =>
  disk.kind(disk.resolve(path, false) ?? "/") !== "absent";

/** The filesystem server matches a name to an existing one in another Unicode normal form (NFC or NFD). */
function unicodeEquivalents(path: string, analysis: CommandAnalyzer): string[] {
  if (path.normalize("NFC") === path && path.normalize("NFD") === path) return [];
  const names = path.split("/").slice(1);
  let found = "";
  for (const [at, name] of names.entries()) {
    const form = [name, name.normalize("NFC"), name.normalize("NFD")].find((one) =>
      exists(`${found}/${one}`, analysis),
    );
    if (form === undefined || found.length > PATH_MAX) break;
    names[at] = form;
    found += `/${form}`;
  }
  const other = `/${names.join("/")}`;
  return other === path ? [] : [other];
}

function analyzePath(
  given: string,
  argument: TypedArgument,
  { directory }: UpstreamCall,
  analysis: CommandAnalyzer,
  scope: Scope,
): void {
  const { is, relative_to, recursive = is === "delete" } = argument;
  const { home, workspace } = analysis.places.layout;
  const base = resolve(workspace, expandHome(relative_to ?? ".", home));
  const paths = new PathCollector(analysis, [base], false);
  for (const text of spellingsOf(given, home)) {
    // A server that treats `ab://c` as a path looks in the directory `ab:`.
    const scheme = /^[a-z][\w+.-]{1,20}:(?=\/\/)/i.exec(text)?.[0];
    if (scheme && !text.includes("..") && !exists(join(base, scheme), analysis)) continue;
    const isFromServerDirectory =
      directory && !relative_to && !isAbsolute(text) && (!directory.isOwn || text.includes(".."));
    for (const spelling of isFromServerDirectory ? [text, `${directory.path}/${text}`] : [text]) {
      // A server may remove `..` lexically, or leave it to the kernel, which follows symlinks first.
      const absolute = resolve(base, spelling);
      const lexical = spelling.includes("..") ? [absolute] : [];
      for (const path of [spelling, ...lexical, ...unicodeEquivalents(absolute, analysis)])
        paths.add({ text: path }, is === "read" || is === "write" || is === "delete" ? is : "name", recursive);
    }
  }
  analysis.steps.push(stepOf("argument", scope, { paths: paths.uses }));
}

/** Adds a step for each path (one empty step if there is none), and the steps of any commands and SQL. */
export function analyzeToolArguments(tool: string, call: UpstreamCall, analysis: CommandAnalyzer, state: State): void {
  const typedArguments = typedArgumentsOf(tool, call, analysis.facts).filter(({ values }) => values.length > 0);
  const all = typedArguments.flatMap(({ values }) => values);
  const size = all.reduce((sum, value) => sum + value.length, 0);
  if (all.length > MAX_JUDGED_VALUES || size > MAX_COMMAND_BYTES) throw tooManyValues();
  analysis.hasJudgedArguments = typedArguments.some(({ identifiesTarget }) => identifiesTarget);
  // Spans point into command text, and an upstream call has none.
  const scope: Scope = { ...lineScope(0), nested: true };
  for (const argument of typedArguments) {
    const { is, values, program = "psql" } = argument;
    if (is === "sql") {
      for (const sql of values)
        analysis.steps.push(stepOf("typed", scope, { words: [{ text: program }], program, inputs: [sql] }));
    } else if (is === "shell") {
      // A list may be several commands, or the words of one.
      for (const text of values.length > 1 ? [shellTextOf(values), ...values] : values)
        analysis.shell.script(text, state, scope);
    } else for (const path of values) analyzePath(path, argument, call, analysis, scope);
  }
  if (!analysis.steps.some(({ kind }) => kind === "argument")) analysis.steps.push(stepOf("argument", scope, {}));
}
