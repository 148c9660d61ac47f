export type Path = readonly string[];

/** Each method changes one thing in a file's text, and leaves the rest as its author wrote it. */
export interface TextEditor {
  /** Makes the tables on the way. A new key comes last, unless `isFirst` and the format has a use for that. */
  set(text: string, path: Path, value: unknown, isFirst?: boolean): string;
  remove(text: string, path: Path): string;
  /** The list must exist. */
  addItem(text: string, path: Path, item: unknown): string;
  removeItem(text: string, path: Path, index: number): string;
}

export const startsWith = (path: readonly unknown[], prefix: readonly unknown[]): boolean =>
  prefix.every((key, at) => key === path[at]);
