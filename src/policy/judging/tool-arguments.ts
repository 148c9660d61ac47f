// The arguments of a call to an upstream server, read as the paths, commands and SQL that they are.
import { normalize, resolve } from "node:path/posix";
import { GateError } from "../../common/errors.js";
import { shellTextOf } from "../../shell/shell-text.js";
import type { State } from "../../shell/state.js";
import { type WordGlob, wordGlob } from "../../shell/word-glob.js";
import { lineScope, MAX_COMMAND_BYTES, type Scope } from "../../shell/world.js";
import type { Facts } from "../facts.js";
import type { UpstreamCall } from "../request.js";
import { listOf } from "../rule-schema.js";
import type { ArgumentDeclaration } from "../upstream-schema.js";
import { decoded } from "../upstream-secrets.js";
import { PathCollector } from "./path-uses.js";
import { stepOf } from "./step.js";
import { once } from "./truth.js";
import type { Understanding } from "./understanding.js";

/** An argument of such a name is taken for a path unless it is declared as something else. */
const PATH_NAME =
  /^(source|destination|src|dest|cwd|uri)$|(^|[-_])(path|file|filename|filepath|dir|directory|folder)s?$/i;
const MAX_JUDGED_VALUES = 1000;

const isTable = (value: unknown): value is Record<string, unknown> => typeof value === "object" && value !== null;

/** Some servers take a list or a table that comes as JSON text. */
function opened(value: unknown): unknown[] {
  if (Array.isArray(value)) return value.flatMap(opened);
  if (typeof value !== "string" || !/^\s*[[{]/.test(value)) return [value];
  try {
    return [value, ...opened(JSON.parse(value))];
  } catch {
    return [value];
  }
}

/** The values under a dotted name, as text. Case is ignored, as servers written in Go ignore it. */
export function valuesAt(args: UpstreamCall["arguments"], name: string): string[] {
  const under = (value: unknown, key: string): unknown[] =>
    isTable(value)
      ? Object.entries(value).flatMap(([own, inner]) => (key === "*" || foldedName(own) === key ? opened(inner) : []))
      : [];
  return foldedName(name)
    .split(".")
    .reduce<unknown[]>((values, key) => values.flatMap((value) => under(value, key)), [args])
    .flatMap((value) => (value === null ? [] : isTable(value) ? JSON.stringify(value) : String(value)));
}

/** By way of upper case, so that the long s and the Kelvin sign fold too. */
const foldedName = (name: string): string => name.toUpperCase().toLowerCase();

/** Every value at any depth, as text. */
export const leavesOf = (value: unknown): string[] =>
  isTable(value) ? Object.values(value).flatMap(leavesOf) : value === null ? [] : [String(value)];

/** A `file` may as well be a file's content. */
const mayBePath = (value: unknown): value is string => typeof value === "string" && normalize(value).length <= 4096;

const toolGlobOf = once(({ tool }: ArgumentDeclaration): WordGlob => wordGlob(listOf(tool)));

interface Reading extends Omit<ArgumentDeclaration, "tool" | "name"> {
  readonly values: readonly string[];
  /** It says what the call acts on. An optional argument that is only named like a path could be a decoy. */
  readonly isTelling: boolean;
}

function readingsOf(tool: string, call: UpstreamCall, { policy }: Facts): Reading[] {
  const declared = policy.arguments.filter((one) => [tool, ...call.aliases].some((name) => toolGlobOf(one).test(name)));
  const known = new Set(declared.flatMap(({ name }) => listOf(name)).map(foldedName));
  const guessed = Object.keys(call.arguments).filter(
    (name) => PATH_NAME.test(name.replace(/(?<=[a-z])(?=[A-Z])/g, "_")) && !known.has(foldedName(name)),
  );
  if (guessed.length > MAX_JUDGED_VALUES) throw tooMuch();
  const is = call.annotations.includes("writes") ? "write" : "path";
  return [
    ...declared.flatMap((one) =>
      listOf(one.name).map((name) => ({ ...one, values: valuesAt(call.arguments, name), isTelling: true })),
    ),
    ...guessed.map(
      (name): Reading => ({
        is,
        values: opened(call.arguments[name]).filter(mayBePath),
        isTelling: call.required.includes(name),
      }),
    ),
  ];
}

const tooMuch = (): GateError =>
  new GateError("invalid", {
    what: "The call was refused.",
    why: `It has more than ${MAX_JUDGED_VALUES} paths and commands, or more than 1 MB of them.`,
    next: "Send it in smaller parts.",
  });

function readPath(given: string, { is, relative_to, recursive }: Reading, line: Understanding, scope: Scope): void {
  const isUrl = /^[a-z][\w+.-]{1,20}:\/\//i.test(given) && !/^file:/i.test(given);
  const { home, workspace } = line.places.layout;
  const atHome = (path: string): string => path.replace(/^~(?=\/|$)/, () => home);
  const base = resolve(workspace, atHome(relative_to ?? "."));
  const file = /^file:(?:\/\/[^/]*)?(\/[^?#]*)/i.exec(given)?.[1];
  const text = file === undefined ? atHome(given) : decoded(file);
  const paths = new PathCollector(line, [base], false);
  // A server may take `..` off by the text alone, or leave it to the kernel, which follows links first.
  const spellings = text.includes("..") ? [text, resolve(base, text)] : isUrl ? [] : [text];
  for (const spelling of spellings) {
    paths.add({ text: spelling }, is === "read" || is === "write" || is === "delete" ? is : "name", !!recursive);
  }
  line.steps.push(stepOf("argument", scope, { paths: paths.uses }));
}

/** Leaves a step for each path, or one with none, and the steps of its commands and SQL. */
export function readArguments(tool: string, call: UpstreamCall, facts: Facts, line: Understanding, state: State): void {
  const readings = readingsOf(tool, call, facts).filter(({ values }) => values.length > 0);
  const all = readings.flatMap(({ values }) => values);
  const size = all.reduce((sum, value) => sum + value.length, 0);
  if (all.length > MAX_JUDGED_VALUES || size > MAX_COMMAND_BYTES) throw tooMuch();
  line.hasJudgedArguments = readings.some(({ isTelling }) => isTelling);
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
    } else
      for (const path of values)
        readPath(path, { ...reading, recursive: reading.recursive ?? is === "delete" }, line, scope);
  }
  if (!line.steps.some(({ kind }) => kind === "argument")) line.steps.push(stepOf("argument", scope, {}));
}
