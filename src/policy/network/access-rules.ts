// Which rules are about connections and credentials, as opposed to commands.
import type { AccessRequest } from "../request.js";
import { CONDITION_KEYS, type Conditions, conditionSetsOf, type RuleDefinition } from "../rules/rule-schema.js";

type ConditionKey = keyof Conditions;

/** The conditions on a running program's name and arguments. */
export const PROGRAM_KEYS: readonly ConditionKey[] = [
  "program",
  "subcommand",
  "flags",
  "all_flags",
  "args",
  "all_args",
  "operands",
  "min_operands",
  "max_operands",
];

const ACCESS_KEYS: readonly ConditionKey[] = ["host", "port", "credential", "tool", "principal", ...PROGRAM_KEYS];

/** The conditions that only a command can meet. */
export const commandKeysOf = (conditions: Conditions): ConditionKey[] =>
  CONDITION_KEYS.filter((key) => conditions[key] !== undefined && !ACCESS_KEYS.includes(key));

/** Whether the rule never matches a command. */
export const isAccessOnly = (rule: RuleDefinition): boolean =>
  conditionSetsOf(rule).some(({ port, credential }) => port !== undefined || credential !== undefined);

/** The kind of access request that the rule applies to, if any. */
export function accessKindOf(rule: RuleDefinition): AccessRequest["kind"] | undefined {
  if ((rule.credential ?? rule.host ?? rule.port) === undefined) return undefined;
  if (conditionSetsOf(rule).some((conditions) => commandKeysOf(conditions).length > 0)) return undefined;
  return rule.credential === undefined ? "connect" : "credential";
}
