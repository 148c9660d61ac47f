// The arguments of a call to an upstream server, read as the paths, commands and SQL that they are.

import { basename, isAbsolute, join, normalize, resolve } from "node:path/posix";
import { GateError } from "../../common/errors.js";
import { expandHome } from "../../common/locations.js";
import { MAX_COMMAND_BYTES, MAX_JUDGED_VALUES, PATH_MAX } from "../../shell/limits.js";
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

/** An argument of such a name is taken for a path unless it is declared as something else. */
const PATH_NAME =
  /^(source|destination|src|dest|cwd|uri)$|(^|[-_])(path|file|filename|filepath|dir|directory|folder)s?$/i;

const isTable = (value: unknown): value is Record<string, unknown> => typeof value === "object" && value !== null;

/** Some servers take a list or a table that comes as JSON text. */
function withParsedJson(value: unknown): unknown[] {
  if (Array.isArray(value)) return value.flatMap(withParsedJson);
  if (typeof value !== "string" || !/^\s*[[{]/.test(value)) return [value];
  try {
    return [value, ...withParsedJson(JSON.parse(value))];
  } catch (error) {
    // A value that is nested too deeply for the stack is not thereby plain text.
    if (!(error instanceof SyntaxError)) throw error;
    return [value];
  }
}

/** The values under a dotted name, as text. Case is ignored, as servers written in Go ignore it. */
export function valuesAt(args: UpstreamCall["arguments"], name: string): string[] {
  // A key may have a dot in it, and then stands for several steps.
  const under = (value: unknown, keys: readonly string[]): unknown[] => {
    if (keys.length === 0) return [value];
    return Object.entries(isTable(value) ? value : {}).flatMap(([own, inner]) => {
      const steps = keys[0] === "*" ? ["*"] : foldedName(own).split(".");
      const isOnTheWay =
        steps.length <= keys.length && steps.every((step, at) => keys[at] === "*" || keys[at] === step);
      return isOnTheWay ? withParsedJson(inner).flatMap((one) => under(one, keys.slice(steps.length))) : [];
    });
  };
  return under(args, foldedName(name).split(".")).flatMap((value) =>
    value === null ? [] : isTable(value) ? JSON.stringify(value) : String(value),
  );
}

/** By way of upper case, so that the long s and the Kelvin sign fold too. */
export const foldedName = (name: string): string => name.toUpperCase().toLowerCase();

/** Every value at any depth, as text. */
export const leavesOf = (value: unknown): string[] =>
  isTable(value) ? Object.values(value).flatMap(leavesOf) : value === null ? [] : [String(value)];

/** A `file` may as well be a file's content. */
const mayBePath = (value: unknown): value is string => typeof value === "string" && normalize(value).length <= PATH_MAX;

const isPathName = (name: string): boolean => PATH_NAME.test(name.replace(/(?<=[a-z])(?=[A-Z])/g, "_"));

/** What is named like a path at any depth of a value. */
const pathsInside = (value: unknown): string[] =>
  Object.entries(isTable(value) ? value : {}).flatMap(([name, inner]) => [
    ...(isPathName(name) ? [inner].flat().filter(mayBePath) : []),
    ...pathsInside(inner),
  ]);

export const toolGlobOf: (declaration: ArgumentDeclaration) => WordGlob = memoize(
  ({ tool }: ArgumentDeclaration): WordGlob => wordGlob(listOf(tool)),
);

interface TypedArgument extends Omit<ArgumentDeclaration, "tool" | "name"> {
  readonly values: readonly string[];
  /** It says what the call acts on. An optional argument that is only named like a path could be a decoy. */
  readonly identifiesTarget: boolean;
}

function typedArgumentsOf(tool: string, call: UpstreamCall, { policy }: Facts): TypedArgument[] {
  const declared = policy.arguments.filter((one) => [tool, ...call.aliases].some((name) => toolGlobOf(one).test(name)));
  const known = new Set(declared.flatMap(({ name }) => listOf(name)).map(foldedName));
  const guessed = Object.keys(call.arguments).filter((name) => isPathName(name) && !known.has(foldedName(name)));
  if (guessed.length > MAX_JUDGED_VALUES) throw tooManyValues();
  const is = call.annotations.includes("writes") ? "write" : "path";
  const readings = [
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
  // Further in it may be data, such as the route of a request, so it is never taken for a write.
  const inner = new Set(pathsInside(Object.values(call.arguments)));
  for (const { values } of readings) for (const value of values) inner.delete(value);
  return [...readings, { is: "path", values: [...inner], identifiesTarget: false }];
}

const tooManyValues = (): GateError =>
  new GateError("invalid", {
    what: "The call was refused.",
    why: `It has more than ${MAX_JUDGED_VALUES} paths and commands, or more than 1 MB of them.`,
    next: "Send it in smaller parts.",
  });

/** What servers make of a path: they trim it, take it for a URL by the standard or by its prefix, or put in home. */
function spellingsOf(given: string, home: string): string[] {
  const url = URL.canParse(given) ? new URL(given) : undefined;
  const bare = given.trim().replace(/^(["'])(.*)\1$/s, "$2");
  const stripped = bare.replace(/^file:(\/\/(localhost(?=\/))?)?/i, "");
  const texts = url?.protocol === "file:" ? [percentDecoded(url.pathname), percentDecoded(stripped)] : [given, bare];
  const atHome = (text: string): string => {
    const [first = ""] = text.split("/", 1);
    return /^(~|\$HOME|\$\{HOME\})$/.test(first) || first === `~${basename(home)}`
      ? home + text.slice(first.length)
      : text;
  };
  return [...new Set(texts.map(atHome))];
}

const exists = (path: string, { disk }: CommandAnalyzer): boolean =>
  disk.kind(disk.resolve(path, false) ?? "/") !== "absent";

/** The filesystem server takes a name for one on the disk that has its accents composed the other way. */
function unicodeEquivalents(path: string, line: CommandAnalyzer): string[] {
  if (path.normalize("NFC") === path && path.normalize("NFD") === path) return [];
  const names = path.split("/").slice(1);
  let found = "";
  for (const [at, name] of names.entries()) {
    const form = [name, name.normalize("NFC"), name.normalize("NFD")].find((one) => exists(`${found}/${one}`, line));
    if (form === undefined || found.length > PATH_MAX) break;
    names[at] = form;
    found += `/${form}`;
  }
  const other = `/${names.join("/")}`;
  return other === path ? [] : [other];
}

function analyzePath(
  given: string,
  reading: TypedArgument,
  { directory }: UpstreamCall,
  line: CommandAnalyzer,
  scope: Scope,
): void {
  const { is, relative_to, recursive = is === "delete" } = reading;
  const { home, workspace } = line.places.layout;
  const base = resolve(workspace, expandHome(relative_to ?? ".", home));
  const paths = new PathCollector(line, [base], false);
  for (const text of spellingsOf(given, home)) {
    // To a server that takes it for a path, `ab://c` is in the folder `ab:`.
    const scheme = /^[a-z][\w+.-]{1,20}:(?=\/\/)/i.exec(text)?.[0];
    if (scheme && !text.includes("..") && !exists(join(base, scheme), line)) continue;
    const isFromThere = directory && !relative_to && !isAbsolute(text) && (!directory.isOwn || text.includes(".."));
    for (const spelling of isFromThere ? [text, `${directory.path}/${text}`] : [text]) {
      // A server may take `..` off by the text alone, or leave it to the kernel, which follows links first.
      const whole = resolve(base, spelling);
      for (const path of [spelling, ...(spelling.includes("..") ? [whole] : []), ...unicodeEquivalents(whole, line)])
        paths.add({ text: path }, is === "read" || is === "write" || is === "delete" ? is : "name", recursive);
    }
  }
  line.steps.push(stepOf("argument", scope, { paths: paths.uses }));
}

/** Leaves a step for each path, or one with none, and the steps of its commands and SQL. */
export function analyzeUpstreamArguments(
  tool: string,
  call: UpstreamCall,
  facts: Facts,
  line: CommandAnalyzer,
  state: State,
): void {
  const readings = typedArgumentsOf(tool, call, facts).filter(({ values }) => values.length > 0);
  const all = readings.flatMap(({ values }) => values);
  const size = all.reduce((sum, value) => sum + value.length, 0);
  if (all.length > MAX_JUDGED_VALUES || size > MAX_COMMAND_BYTES) throw tooManyValues();
  line.hasJudgedArguments = readings.some(({ identifiesTarget: isTelling }) => isTelling);
  // The arguments are not the text that a span points into.
  const scope: Scope = { ...lineScope(0), nested: true };
  for (const reading of readings) {
    const { is, values, program = "psql" } = reading;
    if (is === "sql") {
      for (const sql of values)
        line.steps.push(stepOf("typed", scope, { words: [{ text: program }], program, inputs: [sql] }));
    } else if (is === "shell") {
      // A list may be several commands, or the words of one.
      for (const text of values.length > 1 ? [shellTextOf(values), ...values] : values)
        line.shell.script(text, state, scope);
    } else for (const path of values) analyzePath(path, reading, call, line, scope);
  }
  if (!line.steps.some(({ kind }) => kind === "argument")) line.steps.push(stepOf("argument", scope, {}));
}
