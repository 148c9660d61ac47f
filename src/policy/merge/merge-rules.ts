import { nearest, type PolicyDiagnostic, quoted, throwIfAny } from "../load/diagnostics.js";
import type { Statement, StatementOf } from "../load/statement.js";
import type { MergeAuthority } from "./merge-settings.js";
import { restricts } from "./tightening.js";

type Rule = StatementOf<"rule">;

/** The rules that protect the gate itself, and the ids of the built-in verdicts and the `[paths]` and `[network]` lists. */
export const RESERVED_ID = /^(gate\.|judge\.|paths\.(hide|read_only)$|network\.(allow|deny)$)/;

/** Returns all rules except those that a later file validly overrides, and the overrides that took effect. */
export function mergeRules(
  statements: readonly Statement[],
  removed: ReadonlySet<Statement>,
  authority: MergeAuthority,
): Statement[] {
  const rules = new Map<string, Rule>();
  const overrides: Statement[] = [];
  const overridden = new Set<string>();
  const errors: PolicyDiagnostic[] = [];

  function override(statement: StatementOf<"override">): void {
    const { id, source: at } = statement;
    const rule = rules.get(id);
    if (RESERVED_ID.test(id)) {
      errors.push({ at, message: `${quoted(id)} is part of the gate and cannot be overridden. Remove the entry.` });
    } else if (!rule && !overridden.has(id)) {
      const near = nearest(id, [...rules.keys()]);
      const fix = near ? `Did you mean "${near}"?` : "`ptygate policy show` lists the ids.";
      errors.push({ at, message: `No earlier file has a rule ${quoted(id)} to override. ${fix}` });
    } else if (authority.isUntrusted(statement)) authority.ignore(statement, "untrusted");
    else if (statement.layer !== "system" && rule?.layer === "system") authority.ignore(statement, "system rule");
    else if (statement.layer !== "system" && rule?.layer === "preset" && authority.locked) {
      authority.ignore(statement, "locked");
    } else {
      rules.delete(id);
      overrides.push(statement);
    }
    overridden.add(id);
  }

  /** Adds a rule whose id is taken under a new id, so that each id still means one rule. */
  function addRenamed(rule: Rule): void {
    let copy = 2;
    while (rules.has(`${rule.definition.id}~${copy}`)) copy++;
    const id = `${rule.definition.id}~${copy}`;
    rules.set(id, { ...rule, definition: { ...rule.definition, id } });
  }

  const written = new Map<string, Rule>();
  for (const statement of statements) {
    if (statement.kind === "override") {
      override(statement);
      written.delete(statement.id);
    }
    if (statement.kind !== "rule") continue;
    const { id } = statement.definition;
    const duplicate = removed.has(statement) ? undefined : written.get(id);
    written.set(id, statement);
    if (duplicate) {
      const fix = "Rename this one, or name the id in `overrides` to replace a rule of an earlier file.";
      errors.push({ at: statement.source, message: `The id ${quoted(id)} is taken by ${duplicate.source}. ${fix}` });
    } else if (authority.isUntrusted(statement) && !restricts(statement)) authority.ignore(statement, "untrusted");
    else if (rules.has(id)) addRenamed(statement);
    else rules.set(id, statement);
  }
  throwIfAny(errors);
  return [...overrides, ...rules.values()];
}
