// Variables that hold a tool's setting, which may have a login in it.
import { GIT_PROGRAMS } from "./code-hosts.js";
import { bundlerSetting } from "./formats/bundler-setting.js";
import { gitParameters, gitVariable } from "./formats/git-config.js";
import type { TokenFile } from "./token-files.js";
import type { TokenFormat } from "./token-finder.js";

export interface SettingVariable extends Pick<TokenFile, "name" | "basis" | "programs"> {
  readonly names: RegExp;
  readonly format: TokenFormat;
  /** As for a file. A URL needs none, since it always names its host. */
  readonly readers?: RegExp;
}

const urlsIn = (name: string, names: RegExp): SettingVariable => ({
  name,
  basis: "download",
  names,
  format: (text, finder) => finder.urls(text),
});

export const SETTING_VARIABLES: readonly SettingVariable[] = [
  urlsIn("pypi", /^(?:(?:PIP|UV)_(?:(?:EXTRA_)?INDEX_URL|FIND_LINKS)|UV_(?:DEFAULT_)?INDEX)$/),
  urlsIn("npm", /^(?:p?npm_config_registry|P?NPM_CONFIG_REGISTRY|COREPACK_NPM_REGISTRY)$/),
  urlsIn("yarn", /^YARN_(?:REGISTRY|NPM_REGISTRY_SERVER)$/),
  urlsIn("bun", /^BUN_CONFIG_REGISTRY$/),
  urlsIn("go", /^GOPROXY$/),
  {
    name: "gem",
    basis: "download",
    names: /^BUNDLE_.+__/,
    format: (text, finder) => bundlerSetting(finder.source, text, finder),
    readers: /\bbundler?\b/,
  },
  {
    name: "git",
    names: /^GIT_CONFIG_(?:KEY|VALUE)_\d+$/,
    format: gitVariable,
    readers: /\bgit\b/,
    programs: GIT_PROGRAMS,
  },
  { name: "git", names: /^GIT_CONFIG_PARAMETERS$/, format: gitParameters, readers: /\bgit\b/ },
];
