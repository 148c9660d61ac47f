import type { Stats } from "node:fs";
import picomatch from "picomatch";
import { tryOrUndefined } from "../../common/errors.js";
import { fsPath } from "../../common/fs/file-names.js";
import { readRegularFile } from "../../common/fs/regular-files.js";
import { indexKeyOf } from "../../common/git/index-file.js";
import { nameOf, parentOf, pathIn } from "../working-directory.js";
import type { Repositories, Repository } from "./repositories.js";

const ATTRIBUTES = ".gitattributes";
const MAX_ATTRIBUTES_BYTES = 1024 * 1024;
const MAX_PATTERN_CHARS = 2048;
const SHA1_BYTES = 20;
/** An attribute under which a file is not its blob, as with Git LFS. Line endings can be converted back. */
const CONVERTING = /^(?:filter=|working-tree-encoding=|ident\b)/;
/** A macro or a quoted pattern could apply to anything. Groups and many stars can take hours to match. */
const isOpaque = (pattern: string): boolean =>
  /^\[attr\]|^"|[({]/.test(pattern) || nameOf(pattern).split("*").length > 3;

/** For a first scan, which visits parents first: finds the files whose content git has, so that they need not be read. */
export class CleanFiles {
  readonly #known = new Set<string>();
  /** Tests only a file's name, in every repository, so it errs towards reading the file. */
  readonly #converted: ((name: string) => boolean)[] = [];

  constructor(private readonly repositories: Repositories) {}

  /** Gives the blob id of each such file among the `names` in `directory`. */
  in(directory: string, names: readonly string[]): (name: string, stats: Stats) => string | undefined {
    const repository = this.repositories.of(directory);
    const index = repository?.index;
    if (!repository || index?.idBytes !== SHA1_BYTES) return () => undefined;
    if (!this.#known.has(repository.root)) this.#readAbove(directory, repository);
    if (names.includes(ATTRIBUTES)) this.#read(pathIn(directory, ATTRIBUTES));
    const positions = index.filesIn(repository.keyOf(directory));
    return (name, stats) => {
      const position = positions.get(indexKeyOf(name));
      const isClean = position !== undefined && index.isUnchanged(position, stats, repository.indexWrittenMs);
      return isClean && !this.#converted.some((matches) => matches(name)) ? index.idAt(position) : undefined;
    };
  }

  #readAbove(directory: string, { root, commonDirectory }: Repository): void {
    this.#known.add(root);
    this.#read(`${commonDirectory}/info/attributes`);
    for (let below = directory; below !== root; below = parentOf(below))
      this.#read(pathIn(parentOf(below), ATTRIBUTES));
  }

  #read(file: string): void {
    const text = tryOrUndefined(() => readRegularFile(fsPath(file), MAX_ATTRIBUTES_BYTES)) ?? "";
    for (const line of text.split("\n")) {
      const [pattern = "", ...attributes] = line.trim().split(/\s+/);
      if (pattern.startsWith("#") || !attributes.some((attribute) => CONVERTING.test(attribute))) continue;
      const glob = isOpaque(pattern) || pattern.length > MAX_PATTERN_CHARS ? "*" : nameOf(pattern) || "*";
      this.#converted.push(picomatch(glob, { dot: true, nocase: true }));
    }
  }
}
