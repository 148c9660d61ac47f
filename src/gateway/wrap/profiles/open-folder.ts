// Changes a folder that a running agent can change too. Every step goes through a descriptor, and follows no symlink.
import { randomBytes } from "node:crypto";
import {
  chmodSync,
  constants,
  fstatSync,
  mkdirSync,
  openSync,
  readlinkSync,
  renameSync,
  symlinkSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { tryOrUndefined } from "../../../common/errors.js";
import { O_PATH, readRegularFile, withDescriptor } from "../../../common/fs/regular-files.js";
import { entriesIn, statsOf } from "../../../sandbox/disk.js";

const { O_DIRECTORY, O_NOFOLLOW, S_IRWXU } = constants;
const MAX_SWEPT_DEPTH = 16;

const unusedName = (path: string, ending: string): string => `${path}.${randomBytes(6).toString("hex")}.${ending}`;

export class OpenFolder {
  private constructor(private readonly descriptor: number) {}

  /** Only the last part of `path` may be the agent's. Its owner's rights come back, if the agent took them away. */
  static with<T>(path: string, work: (folder: OpenFolder) => T): T {
    return withDescriptor(openSync(path, O_PATH | O_DIRECTORY | O_NOFOLLOW), (descriptor) => {
      const { mode } = fstatSync(descriptor);
      if ((mode & S_IRWXU) !== S_IRWXU) chmodSync(`/proc/self/fd/${descriptor}`, mode | S_IRWXU);
      return work(new OpenFolder(descriptor));
    });
  }

  /** Makes the folders of the relative `path`, in place of whatever else has their names. */
  inside<T>(path: string, work: (folder: OpenFolder) => T): T {
    const [name, ...rest] = path.split("/").filter((part) => part !== "" && part !== ".");
    if (name === undefined) return work(this);
    if (statsOf(this.#at(name))?.isDirectory() !== true) {
      this.remove(name);
      tryOrUndefined(() => mkdirSync(this.#at(name), { mode: 0o700 }));
    }
    return OpenFolder.with(this.#at(name), (inner) => inner.inside(rest.join("/"), work));
  }

  /** Undefined for anything but a regular file of at most that size. */
  read(name: string, maxBytes: number): string | undefined {
    return tryOrUndefined(() => readRegularFile(this.#at(name), maxBytes, O_NOFOLLOW));
  }

  write(name: string, content: string): void {
    this.#replace(name, (temporary) => writeFileSync(temporary, content, { flag: "wx", mode: 0o600 }));
  }

  link(name: string, target: string): void {
    if (this.targetOf(name) !== target) this.#replace(name, (temporary) => symlinkSync(target, temporary));
  }

  has(name: string): boolean {
    return statsOf(this.#at(name)) !== undefined;
  }

  targetOf(name: string): string | undefined {
    return tryOrUndefined(() => readlinkSync(this.#at(name)));
  }

  symlinks(): string[] {
    return (entriesIn(this.#at(".")) ?? []).flatMap((entry) => (entry.isSymbolicLink() ? entry.name : []));
  }

  /** Leaves a folder. */
  remove(name: string): void {
    tryOrUndefined(() => unlinkSync(this.#at(name)));
  }

  /** Removes all but regular files and folders, at any depth. */
  sweep(depth = 0): void {
    for (const entry of entriesIn(this.#at(".")) ?? []) {
      if (entry.isFile()) continue;
      if (!entry.isDirectory()) this.remove(entry.name);
      else if (depth < MAX_SWEPT_DEPTH)
        tryOrUndefined(() => OpenFolder.with(this.#at(entry.name), (inner) => inner.sweep(depth + 1)));
    }
  }

  /** A folder in the way is renamed, since it may hold the agent's work. */
  #replace(name: string, make: (temporary: string) => void): void {
    const path = this.#at(name);
    const temporary = unusedName(path, "tmp");
    make(temporary);
    if (statsOf(path)?.isDirectory()) renameSync(path, unusedName(path, "old"));
    renameSync(temporary, path);
  }

  #at(name: string): string {
    return `/proc/self/fd/${this.descriptor}/${name}`;
  }
}
