/** A file can be named after a secret. Hardly any is, so one pass over all the names comes first. */
export function withMaskedPaths<Item extends { readonly path: string }>(
  items: readonly Item[],
  mask: (text: string) => string,
): Item[] {
  const all = items.map(({ path }) => path).join("\n");
  return mask(all) === all ? [...items] : items.map((item) => ({ ...item, path: mask(item.path) }));
}
