import type { z } from "zod";
import { type KeyPath, nearest, type PolicyDiagnostic, PolicyError, quoted } from "./diagnostics.js";
import type { PolicyDocument } from "./document.js";
import { fileSchema, type JsonSchema, POLICY_FORMAT, type PolicyFile, policyJsonSchema } from "./policy-schema.js";

type Issue = z.core.$ZodIssue;

const nameOf = (path: KeyPath): string => path.filter((key) => typeof key === "string").join(".");

/** The alternatives that a schema allows. A list is replaced by its items. */
function formsOf(schema: JsonSchema): JsonSchema[] {
  const inner = schema.anyOf ?? (schema.items ? [schema.items as JsonSchema] : undefined);
  return inner ? inner.flatMap(formsOf) : [schema];
}

/** The keys of the table at `path`, with their schemas. */
export function keysAt(path: KeyPath): Readonly<Record<string, JsonSchema>> {
  const keysOf = (schema: JsonSchema): Record<string, JsonSchema> =>
    Object.assign(Object.create(null), ...formsOf(schema).map((form) => form.properties));
  // In a table such as `upstream`, the author chooses the keys.
  const inside = (schema: JsonSchema, key: string | number): JsonSchema =>
    typeof key === "string" ? (keysOf(schema)[key] ?? Object(schema.additionalProperties)) : schema;
  return keysOf(path.reduce(inside, policyJsonSchema()));
}

function unknownKey(path: KeyPath, key: string): string {
  const known = Object.keys(keysAt(path));
  const unknown = `Unknown key ${quoted(key)}${path.length > 0 ? ` in ${nameOf(path)}` : ""}.`;
  const tables = Object.keys(keysAt([]));
  if (path.length > 0 && tables.includes(key)) return `${unknown} Move it to the top of the file, above every [table].`;
  const near = nearest(key, known);
  if (near) return `${unknown} Did you mean "${near}"?`;
  const table = tables.find((candidate) => key in keysAt([candidate]));
  if (table)
    return `${unknown} It belongs under ${table === "rule" || table === "argument" ? `[[${table}]]` : `[${table}]`}.`;
  return `${unknown} The keys here are ${known.join(", ")}.`;
}

const TYPE_NAMES: Readonly<Record<string, string>> = {
  string: "text in quotes",
  number: "a whole number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list in [brackets]",
  object: "a table",
  record: "a table",
};

function describe(value: unknown): string {
  if (typeof value === "string") return quoted(value);
  if (Array.isArray(value)) return "a list";
  return typeof value === "object" && value !== null ? "a table" : String(value);
}

function expectation(issue: Issue): string {
  if (issue.code === "invalid_type") return TYPE_NAMES[issue.expected] ?? issue.expected;
  if (issue.code === "invalid_value") return `one of ${issue.values.map(describe).join(", ")}`;
  if (issue.code === "too_small") return `at least ${issue.minimum}`;
  if (issue.code === "too_big") return `at most ${issue.maximum}${issue.origin === "string" ? " characters" : ""}`;
  return "valid";
}

function wrongValue(issue: Issue, path: KeyPath, value: unknown): string {
  const name = nameOf(path) || "The file";
  const subject = typeof path.at(-1) === "number" ? `Each entry of ${name}` : name;
  if (value === undefined) return `${name} is missing. Add it, as ${expectation(issue)}.`;
  if (name === "version" && Number(value) > POLICY_FORMAT) {
    return `This file is of version ${value}, and this ptygate reads version ${POLICY_FORMAT}. Upgrade ptygate.`;
  }
  if (issue.code === "too_small" && typeof value !== "number") return `${subject} cannot be empty. Fill or remove it.`;
  if (issue.code === "invalid_format") return `${describe(value)} cannot be in ${name}. ${issue.message}`;
  if (subject === "rule" || subject === "argument")
    return `${subject} must be a list of tables. In TOML, write [[${subject}]] with two brackets.`;
  // The value may be a credential, so do not quote it.
  if ((path[0] === "upstream" || path[0] === "credential") && issue.code !== "invalid_value")
    return `${subject} must be ${expectation(issue)}.`;
  const near = issue.code === "invalid_value" && typeof value === "string" && nearest(value, issue.values.map(String));
  return `${subject} must be ${expectation(issue)}, not ${describe(value)}.${near ? ` Did you mean "${near}"?` : ""}`;
}

const valueAt = (value: unknown, path: KeyPath): unknown =>
  path.reduce((parent, key) => (parent as Record<string | number, unknown> | undefined)?.[key], value);

function diagnosticsOf(issue: Issue, around: KeyPath, document: PolicyDocument): PolicyDiagnostic[] {
  const path = [...around, ...(issue.path as KeyPath)];
  if (issue.code === "unrecognized_keys") {
    return issue.keys.map((key) => ({ at: document.at([...path, key]), message: unknownKey(path, key) }));
  }
  const value = valueAt(document.value, path);
  // Every union is "one item or a list of them". Report the errors of the form that was written.
  const isList = Array.isArray(value) && issue.code === "invalid_union" && issue.errors.length === 2;
  const meant = issue.code === "invalid_union" ? issue.errors[isList ? 1 : 0] : undefined;
  if (meant) return meant.flatMap((inner) => diagnosticsOf(inner, path, document));
  return [{ at: document.at(path), message: wrongValue(issue, path, value) }];
}

/** Throws all errors in the document's keys and types, ordered by line. */
export function validated(document: PolicyDocument): PolicyFile {
  const { data, error } = fileSchema.safeParse(document.value);
  if (data) return data;
  const errors = error.issues.flatMap((issue) => diagnosticsOf(issue, [], document));
  throw new PolicyError(errors.sort((a, b) => a.at.localeCompare(b.at, "en", { numeric: true })));
}
