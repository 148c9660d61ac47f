import type { ParameterOperation } from "unbash";
import type { Budget } from "../budget.js";
import { outlineOf, shellGlob } from "../pathname-globs.js";
import { hasGap, isUnknown, NAME, SOME, unknownFrom } from "../word.js";

function trimmed(value: string, operator: string, glob: string, budget: Budget): string {
  if (isUnknown(value)) return operator === "##" && glob === "*/" ? NAME : unknownFrom(value);
  const cost = glob.length ** 2 + value.length * (glob.includes("*") ? value.length >> 6 : 1);
  if (hasGap(glob) || budget.exceeds("trimmedLength", value.length + glob.length, cost)) return unknownFrom(glob);
  const pattern = shellGlob(glob);
  const fromStart = operator.startsWith("#");
  for (let step = 0; step <= value.length; step++) {
    const length = operator.length === 2 ? value.length - step : step;
    const cut = fromStart ? length : value.length - length;
    const [head, tail] = [value.slice(0, cut), value.slice(cut)];
    if (pattern.test(fromStart ? head : tail)) return fromStart ? tail : head;
  }
  return value;
}

function replaced(value: string, operator: string, glob: string, replacement: string, budget: Budget): string {
  const old = outlineOf(glob);
  if (isUnknown(value) || isUnknown(old)) return unknownFrom(value);
  const times = operator === "//" ? value.split(old).length : 1;
  if (budget.exceeds("replacedLength", times * replacement.length)) return unknownFrom(value);
  if (hasGap(old) || old === "" || replacement.includes("&")) {
    const staysInDirectory = value.includes(SOME) && !/^[/~]|\.\./.test(value) && /^[\w ,+-]*$/.test(replacement);
    return staysInDirectory ? SOME : unknownFrom(value);
  }
  if (operator === "/#") return value.startsWith(old) ? replacement + value.slice(old.length) : value;
  if (operator === "/%") return value.endsWith(old) ? value.slice(0, -old.length) + replacement : value;
  return operator === "//" ? value.replaceAll(old, () => replacement) : value.replace(old, () => replacement);
}

/** The value of `${name OPERATION}`. `first` and `second` are the operation's words, with patterns as globs. */
export function applyParameterOperation(
  value: string,
  operation: ParameterOperation,
  first: string,
  second: string,
  budget: Budget,
): string {
  switch (operation.type) {
    case "Default": {
      if (isUnknown(value)) return unknownFrom(value, first);
      // An empty value may be an unset one, which only the forms with a colon treat alike.
      if (value === "" && !operation.operator.startsWith(":")) return unknownFrom(first);
      if (operation.operator.endsWith("+")) return value === "" ? "" : first;
      return value === "" && !operation.operator.endsWith("?") ? first : value;
    }
    case "Remove":
      return trimmed(value, operation.operator, first, budget);
    case "Replace":
      return replaced(value, operation.operator, first, second, budget);
    case "CaseModification":
      if (operation.operand || operation.operator.length === 1) return hasGap(value) ? value : unknownFrom(value);
      return operation.operator === "^^" ? value.toUpperCase() : value.toLowerCase();
    case "Slice":
      if (value === NAME) return NAME;
      if (hasGap(value) || !/^\d+$/.test(first) || !/^\d*$/.test(second)) return unknownFrom(value);
      return value.slice(Number(first), operation.length ? Number(first) + Number(second) : undefined);
    default:
      return unknownFrom(value);
  }
}
