import { isTable, type Table } from "../../../common/plain-object.js";
import type { TokenFinder } from "../token-finder.js";

export const tableOf = (value: unknown): Table => (isTable(value) ? value : {});

export const mapTable = (value: unknown, change: (key: string, item: unknown) => unknown): Table =>
  Object.fromEntries(Object.entries(tableOf(value)).map(([key, item]) => [key, change(key, item)]));

/** Swaps the password of each URL in a tree, except in a proxy's. */
export function withUrls(value: unknown, finder: Pick<TokenFinder, "urls">): unknown {
  if (typeof value === "string") return finder.urls(value);
  if (Array.isArray(value)) return value.map((item) => withUrls(item, finder));
  return isTable(value) ? mapTable(value, (key, item) => (/proxy$/i.test(key) ? item : withUrls(item, finder))) : value;
}
