import { sha256 } from "../common/digests.js";
import { UPSTREAM_SEPARATOR } from "../policy/upstream/upstream-schema.js";

/** The limit of the model APIs behind the common clients. */
const MAX_NAME_CHARS = 64;
const HASH_CHARS = 8;

export interface Exposed<Item> {
  readonly item: Item;
  /** Its other spellings, which `ask` and `deny` rules also match. */
  readonly aliases: readonly string[];
}

/** By the name that clients see. A name that is too long, or collides with another, gets a hash suffix. */
export function byExposedName<Item extends { readonly name: string }>(
  server: string,
  items: readonly Item[],
): Map<string, Exposed<Item>> {
  const spelled = items.map((item) => {
    const full = server + UPSTREAM_SEPARATOR + item.name;
    return { item, full, plain: full.replace(/[^\w-]/g, "_") };
  });
  const counts = new Map<string, number>();
  for (const { plain } of spelled) counts.set(plain, (counts.get(plain) ?? 0) + 1);
  const found = new Map<string, Exposed<Item>>();
  for (const { item, full, plain } of spelled) {
    const fits = plain.length <= MAX_NAME_CHARS && (plain === full || counts.get(plain) === 1);
    const hash = (): string => sha256(full).slice(0, HASH_CHARS);
    const name = fits ? plain : `${plain.slice(0, MAX_NAME_CHARS - HASH_CHARS - 1)}_${hash()}`;
    const aliases = [...new Set([full, plain])].filter((alias) => alias !== name);
    if (!found.has(name)) found.set(name, { item, aliases });
  }
  return found;
}

export const serverOf = (name: string): string | undefined =>
  name.includes(UPSTREAM_SEPARATOR) ? name.slice(0, name.indexOf(UPSTREAM_SEPARATOR)) : undefined;
