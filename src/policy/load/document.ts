// The only parser of policy text. smol-toml gives a TOML file's values. It keeps no positions, so toml-eslint-parser,
// which takes four times as long, finds the lines in all but the shipped files. jsonc-parser does both for JSON.
import { createRequire } from "node:module";
import { parse, TomlError } from "smol-toml";
import { type AST, ParseError, parseTOML } from "toml-eslint-parser";
import { type KeyPath, type PolicyDiagnostic, policyErrorAt, quoted, throwIfAny } from "./diagnostics.js";

/** A parsed file with the position of each value. */
export interface PolicyDocument {
  readonly value: unknown;
  /** `FILE:LINE` of the value, or of the nearest enclosing one. */
  at(path: KeyPath): string;
}

type Note = (path: KeyPath, line: number) => void;

// A policy nests six deep at most, and the parsers recurse.
const MAX_DEPTH = 16;

interface TomlEntry {
  readonly path: KeyPath;
  readonly node: AST.TOMLTopLevelTable | AST.TOMLTable | AST.TOMLContentNode;
}

export const tomlRoot = (text: string): TomlEntry => ({
  path: [],
  node: parseTOML(text, { tomlVersion: "1.1" }).body[0],
});

/** `entry` and every table and value in it, in file order. Lazy, so that a caller can stop at a key that is too deep. */
export function* tomlEntries(entry: TomlEntry): Generator<TomlEntry> {
  yield entry;
  const { path, node } = entry;
  if (node.type === "TOMLArray")
    for (const [index, element] of node.elements.entries())
      yield* tomlEntries({ path: [...path, index], node: element });
  for (const child of "body" in node ? node.body : []) {
    if (child.type === "TOMLTable") yield* tomlEntries({ path: child.resolvedKey, node: child });
    else {
      const keys = child.key.keys.map((key) => (key.type === "TOMLBare" ? key.name : key.value));
      yield* tomlEntries({ path: [...path, ...keys], node: child.value });
    }
  }
}

function tomlFix(line: string): string {
  if (/[“”‘’]/.test(line)) return 'Use straight quotes (") in place of curly ones.';
  if (/[^\S \t]|\p{Cf}/u.test(line)) return "Retype the line: it contains a no-break space or an invisible character.";
  if (/"[^"]*\\[^"\\nt]/.test(line)) return "Put text with backslashes in 'single quotes'.";
  if (/^\s*[\w.]+\s*=\s*(?!true|false)[a-z~/]/i.test(line))
    return 'Put text in "quotes"; true and false are lower case.';
  if (/^\s*[\w"]+\s*:|^\s*\{/.test(line)) return "TOML has `key = value`. A JSON file's name must end in .json.";
  return "Fix this line, or a quote or bracket left open before it.";
}

function readToml(file: string, text: string, note: Note, allowsDates: boolean): unknown {
  try {
    const value = parse(text, { unsafeKeyBehaviour: "throw", maxDepth: MAX_DEPTH });
    for (const { path, node } of tomlEntries(tomlRoot(text))) {
      const { line } = node.loc.start;
      note(path, line);
      // The schema would accept a date as an empty table.
      if (!allowsDates && node.type === "TOMLValue" && node.value instanceof Date)
        throw policyErrorAt(`${file}:${line}`, 'No setting is a date. If text was meant, put it in "quotes".');
    }
    return value;
  } catch (error) {
    if (!(error instanceof TomlError || error instanceof ParseError)) throw error;
    const line = error instanceof TomlError ? error.line : error.lineNumber;
    // The rest of the message is an excerpt of the file.
    const cause = error.message.split("\n", 1)[0]?.replace("Invalid TOML document: ", "");
    const fix = tomlFix(text.split("\n")[line - 1]?.slice(0, 500) ?? "");
    throw policyErrorAt(`${file}:${line}`, `This is not valid TOML: ${cause}. ${fix}`);
  }
}

function readJson(file: string, text: string, note: Note): unknown {
  // Loaded here because few policies are JSON, and every daemon start would pay for it.
  const jsonc: typeof import("jsonc-parser") = createRequire(import.meta.url)("jsonc-parser");
  const options = { allowTrailingComma: true, allowEmptyContent: true };
  const errors: PolicyDiagnostic[] = [];
  const keysSeen: Set<string>[] = [];
  const noteValue = (line: number, path: KeyPath): void => {
    if (typeof path.at(-1) === "number") note(path, line + 1);
  };
  const begin = (_at: number, _length: number, line: number, _column: number, pathOf: () => KeyPath): void => {
    if (keysSeen.push(new Set()) > MAX_DEPTH)
      throw policyErrorAt(`${file}:${line + 1}`, "It nests too deep. Flatten it.");
    noteValue(line, pathOf());
  };
  const end = (): void => void keysSeen.pop();
  const visitor: import("jsonc-parser").JSONVisitor = {
    onObjectBegin: begin,
    onArrayBegin: begin,
    onObjectEnd: end,
    onArrayEnd: end,
    onLiteralValue: (_value, _at, _length, line, _column, pathOf) => noteValue(line, pathOf()),
    onObjectProperty(key, _at, _length, line, _column, pathOf) {
      const at = `${file}:${line + 1}`;
      if (key === "__proto__") errors.push({ at, message: '"__proto__" cannot be a key. Remove it.' });
      if (keysSeen.at(-1)?.has(key)) errors.push({ at, message: `The key ${quoted(key)} is given twice. Keep one.` });
      keysSeen.at(-1)?.add(key);
      note([...pathOf(), key], line + 1);
    },
    onError(code, _at, _length, line) {
      const cause = jsonc.printParseErrorCode(code).replace(/\B[A-Z]/g, " $&");
      const fix = "Fix this line or the one before it.";
      throw policyErrorAt(`${file}:${line + 1}`, `This is not valid JSON: ${cause.toLowerCase()}. ${fix}`);
    },
  };
  jsonc.visit(text, visitor, options);
  throwIfAny(errors);
  const value: unknown = jsonc.parse(text, [], options);
  return value === undefined ? {} : value;
}

export function parseDocument(file: string, text: string, { allowsDates = false } = {}): PolicyDocument {
  const lines = new Map<string, number>();
  const keyOf = (path: KeyPath): string => path.join("\0");
  const note: Note = (path, line) => {
    if (path.length > MAX_DEPTH) throw policyErrorAt(`${file}:${line}`, "It nests too deep. Flatten it.");
    // `a.b = 1` is also the first position of `a`.
    for (let depth = path.length; depth > 0 && !lines.has(keyOf(path.slice(0, depth))); depth--) {
      lines.set(keyOf(path.slice(0, depth)), line);
    }
  };
  const lineOf = (path: KeyPath): number =>
    path.length === 0 ? 1 : (lines.get(keyOf(path)) ?? lineOf(path.slice(0, -1)));
  const read = /\.jsonc?$/i.test(file) ? readJson : readToml;
  return { value: read(file, text, note, allowsDates), at: (path) => `${file}:${lineOf(path)}` };
}

/**
 * For ptygate's own files, which every start reads: skipping the second parser saves about 100 ms. Lines are found from
 * the files' regular layout instead, and a test checks that both ways agree.
 */
export function parseShippedDocument(file: string, text: string): PolicyDocument {
  const value = parse(text);
  const lines = text.split(/\r?\n/);
  const headers = new Map<string | number, number[]>();
  const find = (from: number, test: (line: string) => boolean): number =>
    lines.findIndex((line, index) => index >= from && test(line));
  function lineOf([table = "", key = "", item]: KeyPath): number {
    if (typeof key === "number") {
      const header = `[[${table}]]`;
      const starts = headers.get(table) ?? lines.flatMap((line, index) => (line === header ? [index] : []));
      headers.set(table, starts);
      const start = starts[key] ?? 0;
      return item === undefined ? start : find(start, (line) => line.startsWith(`${item} =`));
    }
    const keyLine = find(lines.indexOf(`[${table}]`), (line) => line.startsWith(`${key} =`));
    if (item === undefined) return keyLine;
    const entry = JSON.stringify(Object(value[table])[key][item]);
    return find(keyLine, (line) => line.includes(entry));
  }
  return { value, at: (path) => `${file}:${lineOf(path) + 1}` };
}
