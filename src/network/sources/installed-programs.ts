import { join } from "node:path";
import { exists } from "../../common/impersonation.js";
import { realPathOf, statsOf } from "../../sandbox/disk.js";
import type { UserFiles } from "./user-files.js";

export interface InstalledProgram {
  readonly path: string;
  readonly real: string;
  /** Changes when the program is replaced. */
  readonly version: string;
}

/** Where version managers and installers put programs. Often only a shell's start-up file adds these to PATH. */
const INSTALL_FOLDERS = [
  ...["~/.nvm", "$NVM_DIR", "$CONFIG/nvm"].map((root) => `${root}/versions/node/*/bin`),
  ...["~/.local/share/fnm", "~/.fnm", "$FNM_DIR", "$CONFIG/fnm"].map((root) => `${root}/node-versions/*/*/bin`),
  ...["~/.volta", "$VOLTA_HOME"].map((root) => `${root}/tools/image/*/*/bin`),
  ...["~/.asdf", "$ASDF_DATA_DIR", "~/.local/share/mise", "$MISE_DATA_DIR"].map((root) => `${root}/installs/*/*/bin`),
  ...["~/.nodenv", "$NODENV_ROOT", "~/.pyenv", "$PYENV_ROOT"].map((root) => `${root}/versions/*/bin`),
  ...["~", "/opt"].flatMap((root) => [`${root}/*conda*/bin`, `${root}/*forge*/bin`]),
  "$CONDA_EXE/..",
  "$MAMBA_EXE/..",
  "~/.bun/bin",
  "~/.yarn/bin",
];

/** A shim picks what to run from project files and from caches that the agent can write. So do pnpm's launchers. */
const SHIM = /\/(shims|\.volta\/bin|pnpm(\/bin)?)\/[^/.]+$|\/(mise|volta-shim)$/;

/** pnpm, bun and pixi install programs as hard links to a cache, through which the agent can rewrite them. */
const FROM_STORE = /\/(\.?pnpm|\.bun\/install|\.pixi)\//;

/** Finds the real programs behind package managers' names, leaving out any that the agent could have changed. */
export class InstalledPrograms {
  readonly #found = new Map<string, InstalledProgram | undefined>();
  #folders: string[] | undefined;

  constructor(private readonly files: UserFiles) {}

  find(name: string): InstalledProgram | undefined {
    if (!this.#found.has(name)) this.#found.set(name, this.#search(name));
    return this.#found.get(name);
  }

  #search(name: string): InstalledProgram | undefined {
    const onPath = this.files.owner.trustedProgram(name);
    const program = onPath && this.#inspect(onPath);
    if (program) return program;
    this.#folders ??= INSTALL_FOLDERS.flatMap((pattern) => this.files.find(pattern).reverse());
    for (const path of this.#folders.map((folder) => join(folder, name)).filter(exists)) {
      const other = this.#inspect(path);
      if (other) return other;
    }
    return undefined;
  }

  #inspect(path: string): InstalledProgram | undefined {
    const real = realPathOf(path);
    const stats = real ? statsOf(real) : undefined;
    if (!real || !stats?.isFile() || SHIM.test(real) || this.files.owner.agentCanChange(path)) return undefined;
    if (stats.nlink > 1 && FROM_STORE.test(real)) return undefined;
    return { path, real, version: `${real} ${stats.ino} ${stats.size} ${stats.ctimeMs}` };
  }
}
