import { cpSync, existsSync, realpathSync, unlinkSync } from "node:fs";
import { join } from "node:path";
import { build, install, installLocked, ROOT, tool } from "./setup.js";

/**
 * To prepare a git URL for a global install, npm runs a second install, by mistake also global. That one swaps the
 * package's folder, libraries and all, for a link to a clone that is about to be deleted. This puts the folder back.
 */
function mendGlobalInstall() {
  const { _PACOTE_NO_PREPARE_: isPreparingClone, npm_config_global_prefix: prefix } = process.env;
  if (!isPreparingClone || !prefix) return;
  const folder = join(prefix, "lib/node_modules/ptygate");
  if (!existsSync(folder) || realpathSync(folder) !== ROOT) return;
  unlinkSync(folder);
  for (const name of ["package.json", "package-lock.json"]) cpSync(join(ROOT, name), join(folder, name));
  installLocked(folder, "--omit=dev");
}

// As `prepare` this runs inside npm's own install, which is started a second time only if it left the compiler out.
if (process.env.npm_lifecycle_event !== "prepare" || !existsSync(tool("tsc"))) install();
build();
mendGlobalInstall();
