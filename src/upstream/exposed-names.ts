import { sha256 } from "../common/digests.js";
import { UPSTREAM_SEPARATOR } from "../policy/upstream/upstream-schema.js";

/** What the model APIs behind the common clients take. */
const MAX_NAME_CHARS = 64;
const MARK_CHARS = 8;

export interface Exposed<Item> {
  readonly item: Item;
  /** Its other spellings, which rules that stop a call also match. */
  readonly aliases: readonly string[];
}

/** By the name that clients see. One that is too long, or that another comes out the same as, ends in a mark of its own. */
export function byExposedName<Item extends { readonly name: string }>(
  server: string,
  items: readonly Item[],
): Map<string, Exposed<Item>> {
  const spelled = items.map((item) => {
    const whole = server + UPSTREAM_SEPARATOR + item.name;
    return { item, whole, plain: whole.replace(/[^\w-]/g, "_") };
  });
  const counts = new Map<string, number>();
  for (const { plain } of spelled) counts.set(plain, (counts.get(plain) ?? 0) + 1);
  const found = new Map<string, Exposed<Item>>();
  for (const { item, whole, plain } of spelled) {
    const fits = plain.length <= MAX_NAME_CHARS && (plain === whole || counts.get(plain) === 1);
    const mark = (): string => sha256(whole).slice(0, MARK_CHARS);
    const name = fits ? plain : `${plain.slice(0, MAX_NAME_CHARS - MARK_CHARS - 1)}_${mark()}`;
    const aliases = [...new Set([whole, plain])].filter((alias) => alias !== name);
    if (!found.has(name)) found.set(name, { item, aliases });
  }
  return found;
}

export const serverOf = (name: string): string | undefined =>
  name.includes(UPSTREAM_SEPARATOR) ? name.slice(0, name.indexOf(UPSTREAM_SEPARATOR)) : undefined;
