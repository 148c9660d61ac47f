// Values in parsed JSON or TOML, addressed by a list of keys.
import { isDeepStrictEqual } from "node:util";
import { isTable, type Table } from "./plain-object.js";

export type KeyPath = readonly string[];

const own = (value: unknown, key: string): unknown =>
  isTable(value) && Object.hasOwn(value, key) ? value[key] : undefined;

export const valueAt = (tree: unknown, path: KeyPath): unknown => path.reduce(own, tree);

export function textAt(tree: unknown, path: KeyPath): string | undefined {
  const value = valueAt(tree, path);
  return (typeof value === "string" && value.trim()) || undefined;
}

/** Makes the tables on the way. Undefined removes the key. */
export function setAt(tree: Table, [key, ...rest]: KeyPath, value: unknown): void {
  if (key === undefined || key === "__proto__") return;
  const inner = own(tree, key);
  if (rest.length > 0 && isTable(inner)) setAt(inner, rest, value);
  else if (value !== undefined) tree[key] = rest.reduceRight((held, name) => ({ [name]: held }), value as unknown);
  else if (rest.length === 0) delete tree[key];
}

/** A three-way merge, key by key. Where both have changed a value since `base`, `winner` has it. */
export function mergeTrees(base: unknown, winner: unknown, other: unknown): unknown {
  if (isDeepStrictEqual(base, winner)) return other;
  if (!isTable(winner) || !isTable(other)) return winner;
  const keys = [...new Set([...Object.keys(winner), ...Object.keys(other)])];
  const merged = keys.map((key) => [key, mergeTrees(own(base, key), own(winner, key), own(other, key))]);
  return Object.fromEntries(merged.filter(([, value]) => value !== undefined));
}
