import { distance } from "fastest-levenshtein";
import { tryOrUndefined } from "../../common/errors.js";
import { type Environment, homeOf } from "../../common/locations.js";
import { nearest, policyErrorAt } from "./diagnostics.js";
import { checkedStatements } from "./file-statements.js";
import { withFilesResolved } from "./path-settings.js";
import type { JsonSchema } from "./policy-schema.js";
import { keysAt } from "./schema-diagnostics.js";
import type { Statement } from "./statement.js";

const PREFIX = "PTYGATE_";
const TOOL_PREFIX = "PTYGATE_LIMITS_TOOLS_";
const NOT_SETTINGS = ["PTYGATE_HOME", "PTYGATE_TERMINAL"];
/** Names too generic to be reported as a setting with its section missing. */
const COMMON_ENDINGS = ["config", "url"];
/** A colon does not separate entries here, because ports and some device names contain one. */
const LISTS_WITH_COLONS = ["ssh", "serial", "network"];

interface VariableTarget {
  readonly path: readonly string[];
  readonly type: JsonSchema["type"];
}

const variableOf = (key: string): string => PREFIX + key.replaceAll(".", "_").toUpperCase();

function targets(): Map<string, VariableTarget> {
  const found = new Map<string, VariableTarget>([["PTYGATE_LEVEL", { path: ["level"], type: "string" }]]);
  for (const [table, schema] of Object.entries(keysAt([]))) {
    for (const [key, { type }] of Object.entries(schema.type === "object" ? keysAt([table]) : {})) {
      found.set(variableOf(`${table}.${key}`), { path: [table, key], type });
    }
  }
  return found;
}

/** Undefined for an unrelated variable. Throws for one that looks like a misspelled setting. */
function targetOf(name: string, known: Map<string, VariableTarget>): VariableTarget | undefined {
  if (name.startsWith(TOOL_PREFIX)) {
    return { path: ["limits", "tools", name.slice(TOOL_PREFIX.length).toLowerCase()], type: "integer" };
  }
  if (known.has(name)) return known.get(name);
  const isUnder = (key: string): boolean => `${name}_`.startsWith(`${variableOf(key)}_`);
  const endings = [...known.keys()].map((variable) => variable.slice(PREFIX.length).toLowerCase());
  const ending = name.slice(PREFIX.length).toLowerCase();
  if (COMMON_ENDINGS.includes(ending)) return undefined;
  const near = endings.find((other) => other.endsWith(`_${ending}`)) ?? nearest(ending, endings);
  const isTypo = near !== undefined && (distance(ending, near) <= 2 || near.endsWith(`_${ending}`));
  if (!isTypo && !Object.keys(keysAt([])).some(isUnder)) return undefined;
  const fix = near ? `Did you mean ${variableOf(near)}?` : "Unset it, and write the setting in a policy file.";
  throw policyErrorAt(name, `No setting has this variable. ${fix}`);
}

/** Text that is not of the expected type stays text, so that the schema rejects it. */
function typed(text: string, { type, path: [table = ""] }: VariableTarget): unknown {
  if (type === "integer") return /^-?\d+$/.test(text) ? Number(text) : text;
  if (type === "boolean") return /^(true|1)$/i.test(text) ? true : /^(false|0)$/i.test(text) ? false : text;
  if (type !== "array") return text;
  const entry = LISTS_WITH_COLONS.includes(table) ? /(?:\{[^{}]*\}|[^,])+/g : /(?:\{[^{}]*\}|[^,:])+/g;
  if (!/^\[(?![\da-f]*:)/i.test(text)) return (text.match(entry) ?? []).map((one) => one.trim());
  return tryOrUndefined(() => JSON.parse(text)) ?? text;
}

/** The statements from `PTYGATE_LEVEL` and `PTYGATE_<SECTION>_<KEY>`. An empty variable counts as unset. */
export function variableStatements(env: Environment): Statement[] {
  const names = Object.keys(env).filter((name) => name.startsWith(PREFIX) && !NOT_SETTINGS.includes(name));
  if (names.length === 0) return [];
  const known = targets();
  return names.sort().flatMap((name) => {
    const text = env[name]?.trim();
    const target = text ? targetOf(name, known) : undefined;
    if (!text || !target) return [];
    const value = target.path.reduceRight((inner, key) => ({ [key]: inner }), typed(text, target));
    return withFilesResolved(checkedStatements({ value, at: () => name }, "user"), homeOf(env));
  });
}
