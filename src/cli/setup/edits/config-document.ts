import { isDeepStrictEqual } from "node:util";
import { tryOrUndefined } from "../../../common/errors.js";
import { isTable } from "../../../common/plain-object.js";
import { type PolicyError, policyErrorAt } from "../../../policy/load/diagnostics.js";
import { type PolicyDocument, parseDocument } from "../../../policy/load/document.js";
import { jsonEditor } from "./json-editor.js";
import type { Path, TextEditor } from "./text-editor.js";
import { tomlEditor } from "./toml-editor.js";

const BYTE_ORDER_MARK = "\uFEFF";

const parse = (file: string, text: string): PolicyDocument => parseDocument(file, text, { allowsDates: true });

/** The parsers' tables differ in their prototypes. */
export const isSame = (one: unknown, other: unknown): boolean =>
  isDeepStrictEqual(structuredClone(one), structuredClone(other));

export const valueAt = (root: unknown, ...path: Path): unknown =>
  path.reduce((table, key) => (isTable(table) && Object.hasOwn(table, key) ? table[key] : undefined), root);

export function listAt(root: unknown, ...path: Path): readonly unknown[] {
  const list = valueAt(root, ...path);
  return Array.isArray(list) ? list : [];
}

/** A client's JSON or TOML file, while it is edited in memory. */
export class ConfigDocument {
  readonly #mark: string;
  readonly #editor: TextEditor;
  #text: string;
  #parsed: PolicyDocument;

  constructor(
    readonly file: string,
    saved: string,
  ) {
    this.#mark = saved.startsWith(BYTE_ORDER_MARK) ? BYTE_ORDER_MARK : "";
    this.#editor = file.endsWith(".toml") ? tomlEditor : jsonEditor;
    this.#text = saved.slice(this.#mark.length);
    this.#parsed = parse(file, this.#text);
  }

  get text(): string {
    return this.#mark + this.#text;
  }

  get value(): unknown {
    return this.#parsed.value;
  }

  errorAt(path: Path, message: string): PolicyError {
    return policyErrorAt(this.#parsed.at(path), message);
  }

  unsafeEdit(): PolicyError {
    return policyErrorAt(this.file, "Its layout allows no safe edit. Without a flag, the command prints the settings.");
  }

  /** Throws unless each table on the way to `path` is one, or is missing. */
  assertTables(path: Path): void {
    for (const parent of path.map((_, depth) => path.slice(0, depth))) {
      const found = valueAt(this.value, ...parent);
      if (found === undefined || isTable(found)) continue;
      const subject = parent.join(".") || "The file";
      throw this.errorAt(parent, `${subject} must contain keys and their values. Fix or remove it.`);
    }
  }

  edit(change: (editor: TextEditor, text: string) => string): void {
    const text = change(this.#editor, this.#text);
    const parsed = tryOrUndefined(() => parse(this.file, text));
    if (!parsed) throw this.unsafeEdit();
    this.#text = text;
    this.#parsed = parsed;
  }
}
