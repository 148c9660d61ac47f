// What a sandbox must see of an installed client, where home is hidden.
import { constants, readSync } from "node:fs";
import { basename, delimiter, dirname, isAbsolute, join } from "node:path";
import { tryOrUndefined } from "../../../common/errors.js";
import { openRegularFile, withDescriptor } from "../../../common/fs/regular-files.js";
import { isWithin } from "../../../policy/paths/path-glob.js";
import { realPathOf } from "../../../sandbox/disk.js";
import { isUsable } from "../../../terminal/backends/find-program.js";
import type { ProfileSite } from "./profile-site.js";

/** Their shims find the real program anywhere in these folders. */
const VERSION_MANAGER = /^.*\/(?:\.volta|\.asdf|\.nodenv|\.proto|share\/mise)(?=\/)/;
/** pnpm's commands are scripts that start a package of its own folder. */
const PNPM_HOME = /^.*\/share\/pnpm(?=\/)/;

function interpreterOf(file: string): string | undefined {
  const head = Buffer.alloc(256);
  tryOrUndefined(() => withDescriptor(openRegularFile(file, constants.O_RDONLY), (one) => readSync(one, head)));
  return /^#!\s*(?:\S*\/env\s+(?:-\S+\s+)*)?([^\s\0]+)/.exec(head.toString("latin1"))?.[1];
}

/** The folder with all that the real `file` loads, or the file alone. */
function packageOf(file: string, home: string): string {
  const folder = (VERSION_MANAGER.exec(file) ?? /^.*?\/node_modules(?=\/)/.exec(file) ?? PNPM_HOME.exec(file))?.[0];
  if (folder) return folder;
  const prefix = dirname(dirname(file));
  const isOwnPrefix = basename(dirname(file)) === "bin" && !isWithin(home, prefix) && dirname(prefix) !== home;
  return isOwnPrefix ? prefix : file;
}

export interface Installation {
  /** The real path of the client's package, or of its one file. */
  readonly root: string;
  /** To be made readable. */
  readonly paths: readonly string[];
}

/** `program` is an absolute path, or a name to find on the PATH. */
export function installationOf({ owner, zones }: ProfileSite, program: string): Installation | undefined {
  const home = realPathOf(owner.home) ?? owner.home;
  const folders = (owner.env.PATH ?? "").split(delimiter).filter(isAbsolute);
  const locate = (name: string): string | undefined =>
    isAbsolute(name) ? name : folders.map((folder) => join(folder, name)).find((path) => isUsable(path, "isFile"));
  const file = locate(program);
  if (!file) return undefined;
  const real = realPathOf(file) ?? file;
  const interpreter = interpreterOf(real);
  const programs = [file, ...(interpreter ? [interpreter, "node"] : [])].flatMap((name) => locate(name) ?? []);
  const paths = programs
    .filter((one) => !owner.agentCanChange(one))
    .flatMap((one) => [dirname(one), packageOf(realPathOf(one) ?? one, home)])
    .flatMap((path) => realPathOf(path) ?? [])
    .filter((path) => !isWithin(home, path) && !zones.isVisible(path));
  return { root: packageOf(real, home), paths: [...new Set(paths)] };
}
