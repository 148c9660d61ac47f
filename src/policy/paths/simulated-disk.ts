import { dirname } from "node:path/posix";
import { MAX_SYMLINKS, NAME_MAX, PATH_MAX } from "../../shell/limits.js";
import { hasGap, isUnknown, SOME } from "../../shell/word.js";
import type { FileFacts } from "../facts.js";

/** The targets of these symlinks depend on the process that reads them. */
const PER_PROCESS = /^\/proc\/[^/]+\/(task\/[^/]+\/)?(cwd|fd)$/;

/** The disk partway through a command line: the real disk, plus the changes that the line has made so far. */
export class SimulatedDisk {
  private readonly links = new Map<string, string>();
  private readonly contents = new Map<string, string>();
  private readonly created = new Set<string>();
  private readonly directories = new Set<string>();
  /** After a move, a directory that the line created may contain older files. */
  hasMoves = false;

  /** `onTooLong` is called for a path through real directories that exceeds PATH_MAX, and so cannot be looked up. */
  constructor(
    private readonly files: FileFacts,
    private readonly onTooLong?: () => void,
  ) {}

  /** Follows symlinks as the kernel would, a final one only with `followLast`. Undefined if the result cannot be known. */
  resolve(path: string, followLast = true): string | undefined {
    return this.route(path, followLast)?.end;
  }

  /** `isSure` is false after a name that is not UTF-8. It decodes with U+FFFD, so it cannot be looked up and may be a symlink. */
  route(path: string, followLast: boolean): { end: string; isSure: boolean } | undefined {
    if (isUnknown(path)) return undefined;
    const rest = path.split("/").reverse();
    let [resolved, links, onDisk, isSure] = ["", 0, true, true];
    for (let name = rest.pop(); name !== undefined; name = rest.pop()) {
      if (name === "" || name === ".") continue;
      if (name === "..") {
        if (resolved.includes(SOME)) return undefined;
        resolved = resolved.slice(0, Math.max(0, resolved.lastIndexOf("/")));
        onDisk = true;
        continue;
      }
      const next = `${resolved}/${name}`;
      if (next.length > PATH_MAX / 4 && Buffer.byteLength(next) >= PATH_MAX) {
        if (onDisk && name.length <= NAME_MAX && this.files.kind(resolved) === "folder") this.onTooLong?.();
        return undefined;
      }
      if (resolved.startsWith("/proc/") && PER_PROCESS.test(next)) return undefined;
      const kind: string = onDisk && !hasGap(name) ? this.files.kind(next) : "absent";
      const follows = followLast || rest.length > 0;
      if (follows && name.includes("\uFFFD")) isSure = false;
      const target = follows
        ? (this.links.get(next) ?? (kind === "link" ? this.files.target(next) : undefined))
        : undefined;
      if (target === undefined) {
        resolved = next;
        onDisk = kind === "folder";
      } else {
        if (++links > MAX_SYMLINKS || isUnknown(target)) return undefined;
        if (target.startsWith("/")) resolved = "";
        rest.push(...target.split("/").reverse());
        onDisk = true;
      }
    }
    return { end: resolved || "/", isSure };
  }

  kind(resolved: string): ReturnType<FileFacts["kind"]> {
    if (this.directories.has(resolved)) return "folder";
    return hasGap(resolved) ? "absent" : this.files.kind(resolved);
  }

  link(path: string, target: string): void {
    if (target.length <= PATH_MAX) this.links.set(path, target);
  }

  /** `content` is undefined when it is not known. */
  write(path: string, content: string | undefined): void {
    if (!path.includes(SOME) && this.kind(path) === "absent") this.created.add(path);
    if (content !== undefined) this.appendContent(path, content);
  }

  /** Overwriting is treated as appending: everything that the line writes to a file is assumed to be there. */
  appendContent(path: string, content: string): void {
    this.contents.set(path, (this.contents.get(path) ?? "") + content);
  }

  makeDirectory(path: string): void {
    if (this.created.has(path)) this.directories.add(path);
  }

  contentOf(path: string): string | undefined {
    return this.contents.get(path);
  }

  get hasLinks(): boolean {
    return this.links.size > 0;
  }

  get hasContents(): boolean {
    return this.contents.size > 0;
  }

  /** Whether the line itself created `path` or one of its parent directories. */
  isNew(path: string): boolean {
    if (this.hasMoves || this.created.size === 0) return false;
    for (let directory = path; directory !== "/"; directory = dirname(directory))
      if (this.created.has(directory)) return true;
    return false;
  }
}
