import { dirname } from "node:path";
import { isWithin } from "../policy/paths/path-glob.js";
import { isAbsent } from "./disk.js";
import { HiddenPatterns } from "./hidden-patterns.js";

/**
 * `scratch` is a private directory of the sandbox, stored at `source`. `empty` is a tmpfs that ends with the sandbox.
 * Like `hidden`, both conceal what the host has at that path. `isSnapshot` shows a file as it was at the start.
 */
export type PathZone =
  | { readonly access: "read"; readonly source?: string; readonly isSnapshot?: true }
  | { readonly access: "write"; readonly isPin?: true }
  | { readonly access: "empty" }
  | { readonly access: "hidden"; readonly isFolder: boolean }
  | { readonly access: "scratch"; readonly source: string };

export const sourceOf = (zone: PathZone): string | undefined => ("source" in zone ? zone.source : undefined);

export const isPin = (zone: PathZone): boolean => "isPin" in zone;

const READ: PathZone = { access: "read" };
const HIDDEN: PathZone = { access: "hidden", isFolder: true };

/** A sandbox's access to each real path. The nearest enclosing zone decides, and the default is read-only. */
export class PathZones {
  readonly #zones: Map<string, PathZone>;

  constructor(
    from: PathZones | readonly (readonly [string, PathZone])[] = [["/", READ]],
    /** What is hidden although it has no zone, as it may not exist yet. */
    public patterns: HiddenPatterns = from instanceof PathZones ? from.patterns : new HiddenPatterns(),
  ) {
    this.#zones = new Map(from instanceof PathZones ? from.#zones : from);
  }

  /** Parents come before their children. */
  all(): [path: string, zone: PathZone][] {
    return [...this.#zones].sort(([a], [b]) => a.length - b.length);
  }

  pathsWith(access: PathZone["access"]): string[] {
    return this.all().flatMap(([path, zone]) => (zone.access === access ? [path] : []));
  }

  nearest(path: string): [root: string, zone: PathZone] {
    let root = path;
    while (!this.#zones.has(root) && root.length > 1) root = dirname(root);
    return [root, this.#zones.get(root) ?? READ];
  }

  /** In a writable zone a program can itself make a path that a pattern hides, so that path counts as writable. */
  accessAt(path: string): PathZone["access"] {
    const [root, { access }] = this.nearest(path);
    return access === "read" && this.patterns.hide(path, root) ? "hidden" : access;
  }

  /** Also true if a zone in between protects it. */
  isInWritableZone(path: string): boolean {
    const [root, { access }] = this.nearest(path);
    return access === "write" || (root.length > 1 && this.isInWritableZone(dirname(root)));
  }

  /** Whether only a pattern hides `path`. */
  isHiddenByPattern(path: string): boolean {
    const [root, { access }] = this.nearest(path);
    return (access === "read" || access === "write") && this.patterns.hide(path, root);
  }

  /** Whether the sandbox sees the host's own file at `path`. */
  isVisible(path: string): boolean {
    return ["read", "write"].includes(this.accessAt(path));
  }

  inside(path: string): [path: string, zone: PathZone][] {
    return [...this.#zones].filter(([other]) => other !== path && isWithin(other, path));
  }

  hasHiddenInside(path: string): boolean {
    const isHidden = (root: string): boolean => this.accessAt(root) === "hidden" && !isAbsent(root);
    return (
      this.inside(path).some(([, { access }]) => access === "hidden") || this.patterns.rootsIn(path).some(isHidden)
    );
  }

  /** The host path of what the sandbox sees at `path`. */
  hostPath(path: string): string {
    const [root, zone] = this.nearest(path);
    return zone.access === "scratch" ? zone.source + path.slice(root.length) : path;
  }

  set(path: string, zone: PathZone): void {
    this.#zones.set(path, zone);
  }

  allowRead(path: string): void {
    if (!this.isVisible(path)) this.set(path, READ);
  }

  allowWrite(path: string): void {
    if (this.accessAt(path) !== "write") this.set(path, { access: "write" });
  }

  makeReadOnly(path: string): void {
    if (this.accessAt(path) === "write") this.set(path, READ);
    for (const [inner, { access }] of this.inside(path)) if (access === "write") this.set(inner, READ);
  }

  hide(path: string, isFolder: boolean): void {
    for (const [inner] of this.inside(path)) this.#zones.delete(inner);
    if (["read", "write"].includes(this.nearest(path)[1].access)) this.set(path, { access: "hidden", isFolder });
  }

  /** Pins the writable directories above each mount against renaming, which would move the mount away from its path. */
  pin(): void {
    for (const [path] of this.all().slice(1)) {
      const [root, { access }] = this.nearest(dirname(path));
      for (let directory = dirname(path); directory !== root; directory = dirname(directory)) {
        if (access === "write") this.set(directory, { access, isPin: true });
        else if (access === "scratch" && dirname(directory) === root) this.set(directory, HIDDEN);
      }
    }
  }
}
