import { resolve } from "node:path/posix";
import picomatch from "picomatch";

export const isWithin = (path: string, folder: string): boolean =>
  path.startsWith(folder) && (path.length === folder.length || path[folder.length] === "/" || folder === "/");

export interface Anchors {
  readonly home: string;
  readonly workspace: string;
}

/** A path glob, split so that the names of home and workspace are never read as glob syntax. */
export class PathGlob {
  /** The folder before the first wildcard, and where that really is. */
  readonly roots: readonly string[];
  private readonly rest: string;
  private matcher?: (path: string) => boolean;

  /** With `andBelow`, what is under a match also matches. */
  constructor(
    glob: string,
    anchors: Anchors,
    private readonly andBelow: boolean,
    follow?: (path: string) => string,
  ) {
    const inHome = /^~(\/|$)/.test(glob);
    const { base, glob: rest } = picomatch.scan(inHome ? `.${glob.slice(1)}` : glob, {
      unescape: true,
      nonegate: true,
    });
    const root = resolve(inHome ? anchors.home : anchors.workspace, base);
    this.roots = [...new Set([root, follow?.(root) ?? root])];
    this.rest = rest.replace(/\/$/, "");
  }

  /** The root under which `path` matches. */
  rootOf(path: string): string | undefined {
    return this.roots.find(
      (root) => isWithin(path, root) && this.matches(path.slice(root === "/" ? 1 : root.length + 1)),
    );
  }

  test(path: string): boolean {
    return this.rootOf(path) !== undefined;
  }

  private matches(relative: string): boolean {
    if (this.rest === "**") return true;
    if (relative === "" || this.rest === "") return relative === this.rest || (this.andBelow && this.rest === "");
    const globs = [this.rest, this.rest.replace(/\/\*\*$/, ""), ...(this.andBelow ? [`${this.rest}/**`] : [])];
    // macOS ignores case in file names.
    this.matcher ??= picomatch(globs, { dot: true, nonegate: true, flags: process.platform === "darwin" ? "si" : "s" });
    return this.matcher(relative);
  }
}
