import { cpSync, existsSync, mkdirSync, realpathSync, unlinkSync } from "node:fs";
import { join } from "node:path";
import { build, install, installLocked, ROOT, tool } from "./setup.js";

/**
 * To prepare a git URL for a global install, npm runs a second install, by mistake also global. That one swaps the
 * package's folder, libraries and all, for a link to this clone, which is about to be deleted. Gives that folder's path.
 */
function swappedFolder() {
  const { _PACOTE_NO_PREPARE_: isPreparingClone, npm_config_global_prefix: prefix } = process.env;
  const folder = isPreparingClone && prefix && join(prefix, "lib/node_modules/ptygate");
  return folder && existsSync(folder) && realpathSync(folder) === ROOT ? folder : undefined;
}

// The link goes first, since npm is still unpacking libraries through it. They are replaced last, when it has done.
const swapped = swappedFolder();
if (swapped) {
  unlinkSync(swapped);
  mkdirSync(swapped, { recursive: true });
}

// As `prepare` this runs inside npm's own install, which is started a second time only if it left the compiler out.
if (process.env.npm_lifecycle_event !== "prepare" || !existsSync(tool("tsc"))) install();
build();

if (swapped) {
  for (const name of ["package.json", "package-lock.json"]) cpSync(join(ROOT, name), join(swapped, name));
  installLocked(swapped, "--omit=dev");
}
