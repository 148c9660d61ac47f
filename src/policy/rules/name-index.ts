import { alternativesOf, isPlainGlob, type WordGlob, wordGlob } from "../../shell/word-glob.js";

// Agents choose the names that are looked up, so the cache is bounded.
const MAX_CACHED = 4096;
const MAX_NAME_LENGTH = 255;

/** Finds the items added under a name or under a glob that matches it, and caches the result of `summarize` for them. */
export class NameIndex<Item, Digest> {
  private readonly named = new Map<string, Item[]>();
  /** Keyed by the glob's text up to its first wildcard. */
  private readonly globbed = new Map<string, { text: string; glob?: WordGlob; item: Item }[]>();
  private readonly cache = new Map<string, Digest>();

  constructor(private readonly summarize: (items: readonly Item[]) => Digest) {}

  add(globs: readonly string[], item: Item): void {
    for (const text of globs.flatMap(alternativesOf)) {
      if (isPlainGlob(text)) addToGroup(this.named, text, item);
      else addToGroup(this.globbed, text.slice(0, text.search(/[*?[\\{]/)), { text, item });
    }
  }

  get(name: string): Digest {
    let digest = this.cache.get(name);
    if (digest === undefined) {
      digest = this.summarize(this.find(name));
      if (this.cache.size >= MAX_CACHED) this.cache.clear();
      if (name.length <= MAX_NAME_LENGTH) this.cache.set(name, digest);
    }
    return digest;
  }

  private find(name: string): Item[] {
    const items = new Set(this.named.get(name));
    for (let length = Math.min(name.length, MAX_NAME_LENGTH); length >= 0; length--) {
      for (const entry of this.globbed.get(name.slice(0, length)) ?? []) {
        entry.glob ??= wordGlob([entry.text]);
        if (entry.glob.test(name)) items.add(entry.item);
      }
    }
    return [...items];
  }
}

export function addToGroup<Key, Value>(map: Map<Key, Value[]>, key: Key, value: Value): void {
  const values = map.get(key);
  if (values) values.push(value);
  else map.set(key, [value]);
}
