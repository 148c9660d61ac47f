import { dirname } from "node:path";
import { isWithin } from "../policy/judging/path-glob.js";

/**
 * `scratch` is a folder of the sandbox's own, kept at `source`. `empty` is a fresh one that ends with the sandbox.
 * Like `hidden`, both conceal what the machine has there.
 */
export type Zone =
  | { readonly access: "read"; readonly source?: string }
  | { readonly access: "write"; readonly isPin?: true }
  | { readonly access: "empty" }
  | { readonly access: "hidden"; readonly isFolder: boolean }
  | { readonly access: "scratch"; readonly source: string };

export const sourceOf = (zone: Zone): string | undefined => ("source" in zone ? zone.source : undefined);

export const isPin = (zone: Zone): boolean => "isPin" in zone;

const READ: Zone = { access: "read" };

/** What a sandbox makes of each real path. The zone nearest above a path decides, and the rest is read-only. */
export class Zones {
  readonly #zones: Map<string, Zone>;

  constructor(from: Zones | readonly (readonly [string, Zone])[] = [["/", READ]]) {
    this.#zones = new Map(from instanceof Zones ? from.#zones : from);
  }

  /** Each before those inside it. */
  all(): [path: string, zone: Zone][] {
    return [...this.#zones].sort(([a], [b]) => a.length - b.length);
  }

  over(path: string): [root: string, zone: Zone] {
    let root = path;
    while (!this.#zones.has(root) && root.length > 1) root = dirname(root);
    return [root, this.#zones.get(root) ?? READ];
  }

  accessAt(path: string): Zone["access"] {
    return this.over(path)[1].access;
  }

  /** Whether what the machine has at `path` can be seen there. */
  shows(path: string): boolean {
    return ["read", "write"].includes(this.accessAt(path));
  }

  inside(path: string): [path: string, zone: Zone][] {
    return [...this.#zones].filter(([other]) => other !== path && isWithin(other, path));
  }

  hidesIn(path: string): boolean {
    return this.inside(path).some(([, { access }]) => access === "hidden");
  }

  /** Where the machine keeps what the sandbox has at `path`. */
  onHost(path: string): string {
    const [root, zone] = this.over(path);
    return zone.access === "scratch" ? zone.source + path.slice(root.length) : path;
  }

  set(path: string, zone: Zone): void {
    this.#zones.set(path, zone);
  }

  show(path: string): void {
    if (!this.shows(path)) this.set(path, READ);
  }

  open(path: string): void {
    if (this.accessAt(path) !== "write") this.set(path, { access: "write" });
  }

  protect(path: string): void {
    if (this.accessAt(path) === "write") this.set(path, READ);
    for (const [inner, { access }] of this.inside(path)) if (access === "write") this.set(inner, READ);
  }

  hide(path: string, isFolder: boolean): void {
    for (const [inner] of this.inside(path)) this.#zones.delete(inner);
    if (this.shows(path)) this.set(path, { access: "hidden", isFolder });
  }

  /** A mount moves with the folder above it, and its path then names something else. A pinned folder cannot be moved. */
  pin(): void {
    for (const [path] of this.all().slice(1)) {
      const [root, { access }] = this.over(dirname(path));
      for (let folder = dirname(path); folder !== root; folder = dirname(folder)) {
        if (access === "write") this.set(folder, { access, isPin: true });
        else if (access === "scratch" && dirname(folder) === root)
          this.set(folder, { access: "hidden", isFolder: true });
      }
    }
  }
}
