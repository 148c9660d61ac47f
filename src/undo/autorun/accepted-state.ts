import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { digestOf } from "../../common/digests.js";
import { StoredJson } from "../../common/fs/stored-json.js";
import { digestOfItem, type Item, itemSchema } from "./item.js";

const MAX_REMEMBERED = 1000;

const acceptedSchema = z.object({
  item: itemSchema,
  /** Its path from its project. */
  name: z.string(),
  /** The ids of its roles. */
  roles: z.array(z.string()),
  /** Set if deleting it would lift a restriction. It then names who reads it. */
  restricts: z.string().optional(),
  /** It came with a clone, and nobody has seen it. */
  isFromClone: z.boolean().optional(),
  inode: z.string(),
  /** It can be written under another name, which no read-only mount covers. */
  hasHardLinks: z.boolean(),
});

export type Accepted = z.infer<typeof acceptedSchema>;

const FORMAT = new StoredJson({
  version: 1,
  usesCallerRights: true,
  schema: z.object({
    files: z.array(z.tuple([z.string(), acceptedSchema])),
    earlier: z.array(z.string()),
    displaced: z.array(z.string()),
  }),
});

export const versionKey = (path: string, item: Item): string => digestOf([path, digestOfItem(item)]);

/** The same for a file's copy in another project, if that has the same readers. */
export const copyKey = ({ name, item, roles }: Accepted): string =>
  digestOf([versionKey(name, item), roles.toSorted()]);

export const displacedKey = (path: string, file: Accepted): string => digestOf([path, copyKey(file)]);

/** The guarded files as a human is known to have them. It has its own copies, so a full undo store does not affect it. */
export class AcceptedState {
  files: ReadonlyMap<string, Accepted> = new Map();
  /** The `versionKey`s of what was accepted once, and may have been replaced on purpose. */
  readonly earlier = new Set<string>();
  /** The `displacedKey`s of what an agent has deleted or replaced, as `git stash` does, and may bring back. */
  readonly displaced = new Set<string>();
  readonly #file: string;
  #saved: unknown;

  constructor(folder: string) {
    this.#file = join(folder, "accepted.json");
  }

  /** Returns whether there was a state. Throws if it is damaged. */
  load(): boolean {
    const stored = FORMAT.read(this.#file);
    if (!stored) return false;
    this.files = new Map(stored.files);
    for (const key of stored.earlier) this.earlier.add(key);
    for (const key of stored.displaced) this.displaced.add(key);
    return true;
  }

  replace(files: ReadonlyMap<string, Accepted>, isByAgent: (path: string) => boolean): void {
    for (const [path, old] of this.files) {
      if (old.isFromClone || files.get(path)?.item === old.item) continue;
      if (!path.includes("/.git/")) this.earlier.add(versionKey(path, old.item));
      if (isByAgent(path)) this.displaced.add(displacedKey(path, old));
      else this.displaced.delete(displacedKey(path, old));
    }
    for (const keys of [this.earlier, this.displaced])
      for (const key of [...keys].slice(0, -MAX_REMEMBERED)) keys.delete(key);
    this.files = files;
  }

  save(): void {
    const content = {
      files: [...this.files],
      earlier: [...this.earlier],
      displaced: [...this.displaced],
    };
    if (!isDeepStrictEqual(content, this.#saved)) FORMAT.write(this.#file, content);
    this.#saved = content;
  }
}
