import type { Budget } from "../budget.js";
import { NAME, UNKNOWN, unknownFrom } from "../word.js";

interface Variable {
  readonly items: readonly string[];
  readonly exported: boolean;
}

/** What is known about a shell at one point of a line. Immutable, so that branches can share it. */
export interface State {
  /** Every directory that the shell could be in. */
  readonly cwds: readonly string[];
  /** The positional parameters are the variable `@`. */
  readonly variables: ReadonlyMap<string, Variable>;
  /** After `declare -n`, `-l`, `-u` or `-c`, an assignment may change any variable to anything. */
  readonly opaque?: boolean;
  /** The current pass's budget, which limits the size of a state. */
  readonly budget: Budget;
}

const PLAIN = /^([?#$!0]|RANDOM|SECONDS|EPOCHSECONDS|E?UID|PPID|BASHPID|LINENO|USER|LOGNAME|HOSTNAME|OSTYPE)$/;

export const initialState = (cwds: readonly string[], home: string, budget: Budget): State => ({
  cwds,
  budget,
  variables: new Map([["HOME", { items: [home], exported: true }]]),
});

export function itemsOf(state: State, name: string): readonly string[] {
  const variable = state.variables.get(name);
  if (variable) return variable.items;
  if (name === "PWD" && state.cwds.length === 1) return state.cwds;
  return [PLAIN.test(name) ? NAME : UNKNOWN];
}

export function withVariable(state: State, name: string, items: readonly string[], exports = false): State {
  const old = state.variables.get(name);
  if (state.opaque) return state;
  const { size } = state.variables;
  const { variables } =
    state.budget.exceeds("variables", old ? size : size + 1, 4 * size) && !old ? withoutVariables(state) : state;
  const exported = exports || (old?.exported ?? false);
  return { ...state, variables: new Map(variables).set(name, { items, exported }) };
}

/** Forgets all variables except HOME and IFS, which `~` and word splitting need. */
export function withoutVariables(state: State, opaque = state.opaque): State {
  return {
    ...state,
    variables: new Map([...state.variables].filter(([name]) => name === "HOME" || name === "IFS")),
    opaque,
  };
}

export function inDirectories(state: State, cwds: readonly string[]): State {
  const variables = new Map(state.variables);
  variables.delete("PWD");
  variables.set("OLDPWD", { items: state.cwds.length === 1 ? state.cwds : [UNKNOWN], exported: false });
  return { ...state, cwds, variables };
}

export const exportedBy = (state: State): [name: string, value: string][] =>
  [...state.variables].filter(([, { exported }]) => exported).map(([name, { items }]) => [name, items[0] ?? ""]);

const sameItems = (a: readonly string[], b: readonly string[]): boolean =>
  a === b || (a.length === b.length && a.every((item, at) => item === b[at]));

const isPlainName = (items: readonly string[]): boolean => items.length === 1 && /^[\w\uFDD2]+$/.test(items[0] ?? "");

/** The state after either of two branches. Undefined is an unreachable branch. */
export function merged(a: State, b: State | undefined): State;
export function merged(a: State | undefined, b: State | undefined): State | undefined;
export function merged(a: State | undefined, b: State | undefined): State | undefined {
  if (!a || !b || a === b) return a ?? b;
  const variables = new Map<string, Variable>();
  for (const name of new Set([...a.variables.keys(), ...b.variables.keys()])) {
    const [left, right] = [itemsOf(a, name), itemsOf(b, name)];
    const either = isPlainName(left) && isPlainName(right) ? NAME : unknownFrom(left[0], right[0]);
    const exported = Boolean(a.variables.get(name)?.exported || b.variables.get(name)?.exported);
    variables.set(name, { items: sameItems(left, right) ? left : [either], exported });
  }
  const cwds = [...new Set([...a.cwds, ...b.cwds])];
  const { budget } = a;
  const isCut = budget.exceeds("directories", cwds.length, 4 * cwds.length);
  const state = {
    cwds: isCut ? [...cwds.slice(0, budget.limits.quick.directories - 1), UNKNOWN] : cwds,
    variables,
    opaque: a.opaque || b.opaque,
    budget,
  };
  // Each of the two branches may contribute up to the limit.
  return budget.exceeds("variables", variables.size / 2, 16 * variables.size) ? withoutVariables(state) : state;
}

/** Whether `after` differs from `before` in a way that could change another round of a loop. */
export const differs = (before: State, after: State): boolean =>
  !sameItems(before.cwds, after.cwds) ||
  [...before.variables].some(([name, { items }]) => !sameItems(items, itemsOf(after, name)));
