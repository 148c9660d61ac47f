import { memoize } from "../../policy/memoize.js";
import { type PathAnchors, PathGlob } from "../../policy/paths/path-glob.js";
import type { PathEntry, Policy } from "../../policy/policy.js";
import { CONDITION_KEYS, listOf } from "../../policy/rules/rule-schema.js";
import type { SourcedRule } from "../../policy/rules/rule-set.js";
import { globsOf } from "../../policy/tables/autorun-table.js";

export interface PathRule {
  readonly text: string;
  readonly glob: PathGlob;
  readonly preset: boolean;
}

/** A glob that matches this name matches any file that may be created in the directory later. */
export const ANY_NAME = "\u0001";

export type PathRules = Readonly<Record<keyof Policy["paths"], readonly PathRule[]>>;

/** A rule that unconditionally denies paths to every program is equivalent to entries of `hide` or `read_only`. */
function entriesOf({ definition, source, layer }: SourcedRule, list: "hide" | "read_only"): PathEntry[] {
  const { decision, path, unless } = definition;
  const isPathOnly = !unless && CONDITION_KEYS.every((key) => key === "path" || definition[key] === undefined);
  if (decision !== "deny" || !isPathOnly || !path || path.in || path.except || path.many !== undefined) return [];
  const accesses = listOf(path.access ?? ["read" as const]);
  const belongsTo = accesses.includes("read") ? "hide" : accesses.includes("write") ? "read_only" : undefined;
  return belongsTo === list ? globsOf(path).map((glob) => ({ glob, source, preset: layer === "preset" })) : [];
}

function compile({ paths, rules }: Policy, anchors: PathAnchors): PathRules {
  const compiled = (entries: readonly PathEntry[]): PathRule[] =>
    entries.map(({ glob, preset }) => ({ text: glob, glob: new PathGlob(glob, anchors, true), preset }));
  const withRules = (list: "hide" | "read_only"): PathRule[] =>
    compiled([...paths[list], ...rules.all.flatMap((rule) => entriesOf(rule, list))]);
  return {
    write: compiled(paths.write),
    disposable: compiled(paths.disposable),
    hide: withRules("hide"),
    read_only: withRules("read_only"),
  };
}

const compiledOf = memoize((_: Policy) => new Map<string, PathRules>());

/** The policy's `paths` lists, including the rules that depend only on a path. */
export function pathRulesOf(policy: Policy, anchors: PathAnchors): PathRules {
  const key = `${anchors.home}\0${anchors.workspace}`;
  const rules = compiledOf(policy).get(key) ?? compile(policy, anchors);
  compiledOf(policy).set(key, rules);
  return rules;
}
