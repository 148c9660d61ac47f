import type { Dirent } from "node:fs";
import { entriesIn, isDirectory } from "../disk.js";
import type { PathZones } from "../zones.js";

/** Each entry costs a mount or a Landlock rule. The first limit is for directories that a pattern names, such as home. */
const MAX_NAMED_ENTRIES = 5000;
const MAX_WILDCARD_ENTRIES = 500;

/** Lists the read-only directories that can gain a hidden entry, and so must be shown entry by entry. */
export class GuardedListings {
  readonly #left: Record<"named" | "wildcard", number>;

  constructor(
    private readonly zones: PathZones,
    maxNamedEntries = MAX_NAMED_ENTRIES,
  ) {
    this.#left = { named: maxNamedEntries, wildcard: MAX_WILDCARD_ENTRIES };
  }

  /** Undefined for any other path, and once the budget is spent. */
  of(path: string): Dirent[] | undefined {
    const { patterns } = this.zones;
    if (!patterns.leadThrough(path) || this.zones.accessAt(path) !== "read" || !isDirectory(path)) return undefined;
    const budget = patterns.name(path) ? "named" : "wildcard";
    const entries = this.#left[budget] > 0 ? entriesIn(path) : undefined;
    if (!entries || entries.length > this.#left[budget]) return undefined;
    this.#left[budget] -= entries.length + 1;
    return entries;
  }
}
