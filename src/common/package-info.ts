import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { tryOrUndefined } from "./errors.js";

/** The installed package: the directory that contains `package.json`, `dist/` and `policies/`. */
export const PACKAGE_ROOT: string = resolve(import.meta.dirname, "../..");

export const builtFile = (path: string): string => join(PACKAGE_ROOT, "dist", path);

export const manifestOnDisk = (): { version: string; dependencies: Record<string, string> } =>
  JSON.parse(readFileSync(join(PACKAGE_ROOT, "package.json"), "utf8"));

export const VERSION: string = manifestOnDisk().version;

/** A digest of the sources, which tells two builds of one version apart. Undefined while the package is being replaced. */
export const readBuild = (): string | undefined => tryOrUndefined(() => readFileSync(builtFile("build-id"), "utf8"));

export const BUILD: string | undefined = readBuild();

/** Ignores suffixes, so at most one of two versions is newer. Equal ones skip the collator, which is slow to load. */
export const isNewerVersion = (version: string, than: string): boolean =>
  version !== than &&
  version.replace(/[-+].*/, "").localeCompare(than.replace(/[-+].*/, ""), "en", { numeric: true }) > 0;
