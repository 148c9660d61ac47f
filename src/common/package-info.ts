import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";

/** The installed package: the folder that holds `package.json`, `dist/` and `policies/`. */
export const PACKAGE_ROOT: string = resolve(import.meta.dirname, "../..");

export const builtFile = (path: string): string => join(PACKAGE_ROOT, "dist", path);

export const VERSION: string = JSON.parse(readFileSync(join(PACKAGE_ROOT, "package.json"), "utf8")).version;
