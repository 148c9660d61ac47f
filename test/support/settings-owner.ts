import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { isWithin } from "../../src/policy/paths/path-glob.js";
import { resolveSymlinks } from "../../src/sandbox/disk.js";
import { scratchFolder, writeFiles } from "./scratch.js";

/**
 * A user on a throwaway machine, whose `files` are given by their paths from its root. `ROOT` in a text or a variable
 * stands for that root. The agent can write the workspace and ~/.cache.
 */
export function settingsOwner({ files = {}, env = {}, workspace = "work" } = {}) {
  const root = scratchFolder();
  const withRoot = (table) =>
    Object.fromEntries(Object.entries(table).map(([name, text]) => [name, text.replaceAll("ROOT", root)]));
  const write = (more) => writeFiles(root, withRoot(more));
  write(files);
  mkdirSync(join(root, "home"), { recursive: true });
  const agentCanChange = (path) => {
    const { real, symlinks } = resolveSymlinks(path);
    return [real, ...symlinks].some((step) =>
      [workspace, "home/.cache"].some((own) => isWithin(step, join(root, own))),
    );
  };
  const variables = withRoot({ PATH: "ROOT/bin", ...env });
  const owner = {
    home: join(root, "home"),
    env: variables,
    runFolder: join(root, "run"),
    agentCanChange,
    trustedProgram: (name) =>
      variables.PATH.split(":")
        .map((folder) => join(folder, name))
        .find((path) => existsSync(path) && !agentCanChange(path)),
  };
  return { root, owner, write };
}
