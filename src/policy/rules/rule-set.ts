import { lastName } from "../../shell/word.js";
import { alternativesOf, isPlainGlob } from "../../shell/word-glob.js";
import type { Level } from "../levels.js";
import { accessKindOf, isAccessOnly } from "../network/access-rules.js";
import type { AccessRequest } from "../request.js";
import { namesOfTool } from "../tool-names.js";
import { addToGroup, NameIndex } from "./name-index.js";
import { CONDITION_KEYS, conditionSetsOf, listOf, type RuleDefinition } from "./rule-schema.js";

export interface SourcedRule {
  readonly definition: RuleDefinition;
  /** `FILE:LINE` */
  readonly source: string;
  readonly layer: "preset" | "system" | "user" | "flag" | "project";
}

/** The rules that could match a command of one program. */
export interface ProgramRules {
  /** Keyed by the first word of the rule's subcommand, if that is not a glob. */
  readonly bySubcommand: ReadonlyMap<string, readonly SourcedRule[]>;
  readonly others: readonly SourcedRule[];
}

export interface RuleSet {
  readonly all: readonly SourcedRule[];
  /** The rules with an `input` pattern, for typed text whose reader is unknown. */
  readonly onInput: readonly SourcedRule[];
  /** The rules on connections, and those on the use of credentials. */
  readonly onAccess: Readonly<Record<AccessRequest["kind"], readonly SourcedRule[]>>;
  /** The rules with no condition on a command or path, which match a call as a whole. */
  onCall(tool: string, aliases?: readonly string[]): readonly SourcedRule[];
  /** `program` is a lower-case name without its directory. */
  onProgram(program: string): ProgramRules;
}

const CALL_KEYS = ["tool", "principal", "unconfined", "arguments", "annotation", "judged_arguments"];

export const hasPathCondition = ({ definition }: SourcedRule): boolean =>
  conditionSetsOf(definition).some(({ path }) => path);

const isCallRule = (rule: RuleDefinition): boolean =>
  conditionSetsOf(rule).every((conditions) =>
    CONDITION_KEYS.every((key) => CALL_KEYS.includes(key) || conditions[key] === undefined),
  );

function bySubcommand(rules: readonly SourcedRule[]): ProgramRules {
  const indexed = new Map<string, SourcedRule[]>();
  const others: SourcedRule[] = [];
  for (const rule of rules) {
    const firsts = listOf(rule.definition.subcommand)
      .flatMap(alternativesOf)
      .map((words) => words.trim().split(" ", 1)[0] ?? "");
    if (firsts.length > 0 && firsts.every(isPlainGlob))
      for (const first of new Set(firsts)) addToGroup(indexed, first, rule);
    else others.push(rule);
  }
  return { bySubcommand: indexed, others };
}

/** Only indexes the rules. Their globs and patterns are compiled on first use. */
export function compileRules(rules: readonly SourcedRule[], level: Level): RuleSet {
  const all = rules.filter((rule) => rule.definition.levels?.includes(level) ?? true);
  const calls = new NameIndex((found: readonly SourcedRule[]) => found);
  const programs = new NameIndex(bySubcommand);
  const onAccess = { connect: [] as SourcedRule[], credential: [] as SourcedRule[] };
  for (const rule of all) {
    const kind = accessKindOf(rule.definition);
    if (kind) onAccess[kind].push(rule);
    if (isAccessOnly(rule.definition)) continue;
    const { tool = "*", program = "*" } = rule.definition;
    if (isCallRule(rule.definition)) calls.add(listOf(tool), rule);
    else {
      const names = listOf(program).flatMap((glob) => alternativesOf(glob.toLowerCase()).map(lastName));
      programs.add(names, rule);
    }
  }
  return {
    all,
    onAccess,
    onInput: all.filter((rule) => rule.definition.input !== undefined),
    onCall: (tool, aliases = []) => [...new Set([...namesOfTool(tool), ...aliases].flatMap((name) => calls.get(name)))],
    onProgram: (program) => programs.get(program),
  };
}
