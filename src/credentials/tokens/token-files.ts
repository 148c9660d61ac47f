// The files in which tools keep tokens.
import { dirname } from "node:path";
import type { CredentialOwner } from "../broker.js";
import { globalGitConfigs } from "../keys/git-settings.js";
import { GIT_PROGRAMS } from "./code-hosts.js";
import { gitConfig, gitConfigIncluding, gitIncludes, MAY_HAVE_GIT_SECRET } from "./formats/git-config.js";
import { globalNpmrcPaths, NPMRC_PATHS } from "./npm-settings.js";
import { inCargoHome } from "./owner-files.js";
import type { TokenFormat } from "./token-finder.js";
import type { TokenKind } from "./token-variables.js";

export interface TokenFile extends TokenKind {
  /** For `pathOf`. The first that exists is the one that the tool reads. */
  readonly paths: readonly string[] | ((owner: CredentialOwner) => readonly string[]);
  /** Without a match, the file has no token and its parser is not loaded. */
  readonly hint?: RegExp;
  format(): Promise<TokenFormat>;
  /** The command lines of the programs that read it. */
  readonly readers: RegExp;
  /** As in a `TokenScope`. */
  readonly programs?: RegExp;
  /** Under Landlock, the variables that lead the tool to the copy. */
  variables?(copy: string, text: string): Record<string, string>;
  /** For a tool that reads several of them, though its variable names only one: those, and a file that includes them. */
  readonly merged?: { paths(owner: CredentialOwner): readonly string[]; text(paths: readonly string[]): string };
  /** The files that it names, which have the same format. */
  includes?(path: string, owner: CredentialOwner): readonly string[];
  /** Files beside it that the tool then expects beside the copy. */
  readonly companions?: readonly string[];
}

const lines = () => import("./formats/line-formats.js");
const npm = () => import("./formats/npm-formats.js");
const trees = () => import("./formats/tree-formats.js");
const yaml = () => import("./formats/yaml-formats.js");

const inConfig = (name: string): string[] => [`$XDG_CONFIG_HOME/${name}`, `~/.config/${name}`];
const URL_LOGIN = /:\/\/[^\s/]+@/;
export const SECRET_NAME: RegExp = /auth|token|passw|passphrase|secret|key|:\/\/[^\s/]+@/i;
const basis = "download";

export const NETRC_PATHS = ["$NETRC", "~/.netrc"];

const CONDA_FOLDERS = [
  ...["~/.conda", ...inConfig("conda"), "$CONDA_PREFIX", "$CONDA_ROOT", "$MAMBA_ROOT_PREFIX"],
  ...["~/miniforge3", "~/miniconda3", "~/anaconda3", "/opt/conda", "/var/lib/conda", "/etc/conda"],
];

const GIT_CONFIG: Omit<TokenFile, "paths"> = {
  name: "git",
  hint: MAY_HAVE_GIT_SECRET,
  format: async () => gitConfig,
  includes: gitIncludes,
  readers: /\bgit\b/,
  programs: GIT_PROGRAMS,
};

export const TOKEN_FILES: readonly TokenFile[] = [
  {
    name: "npm",
    basis,
    paths: NPMRC_PATHS,
    format: async () => (await npm()).npmrc,
    readers: /\b(?:p?npm|p?npx|yarn|bun)\b/,
    variables: (copy) => ({ NPM_CONFIG_USERCONFIG: copy, npm_config_userconfig: copy }),
  },
  {
    name: "npm",
    basis,
    paths: globalNpmrcPaths,
    hint: SECRET_NAME,
    format: async () => (await npm()).globalNpmrc,
    readers: /\b(?:p?npm|p?npx|yarn)\b/,
    variables: (copy) => ({ NPM_CONFIG_GLOBALCONFIG: copy, npm_config_globalconfig: copy }),
  },
  {
    name: "npm",
    basis,
    paths: [...inConfig("pnpm/auth.ini"), ...inConfig("pnpm/rc")],
    hint: SECRET_NAME,
    format: async () => (await npm()).npmrc,
    readers: /\bpnp[mx]\b/,
  },
  {
    name: "yarn",
    basis,
    paths: ["~/.yarnrc.yml"],
    hint: SECRET_NAME,
    format: async () => (await yaml()).yarnrc,
    readers: /\byarn\b/,
  },
  {
    name: "yarn",
    basis,
    paths: ["~/.yarnrc", "/usr/local/share/.yarnrc"],
    hint: SECRET_NAME,
    format: async () => (await npm()).classicYarnrc,
    readers: /\byarn\b/,
  },
  {
    name: "pypi",
    basis,
    paths: ["~/.pypirc"],
    format: async () => (await lines()).pypirc,
    readers: /\b(?:twine|flit)\b/,
  },
  {
    name: "pypi",
    basis,
    paths: ["$PIP_CONFIG_FILE", ...inConfig("pip/pip.conf"), "~/.pip/pip.conf"],
    hint: URL_LOGIN,
    format: async () => (await lines()).urlsOnly,
    readers: /\bpip3?\b/,
    variables: (copy) => ({ PIP_CONFIG_FILE: copy }),
  },
  {
    name: "pypi",
    basis,
    paths: ["$UV_CONFIG_FILE", ...inConfig("uv/uv.toml")],
    hint: URL_LOGIN,
    format: async () => (await lines()).urlsOnly,
    readers: /\buvx?\b/,
    variables: (copy) => ({ UV_CONFIG_FILE: copy }),
  },
  {
    name: "cargo",
    basis,
    paths: inCargoHome("credentials"),
    format: async () => (await trees()).cargoCredentials,
    readers: /\bcargo\b/,
  },
  {
    name: "cargo",
    basis,
    paths: inCargoHome("config"),
    hint: /(?:token|secret-key)["']?\s*=|https?:\/\/[^\s/]+@/,
    format: async () => (await trees()).cargoConfig,
    readers: /\bcargo\b/,
  },
  {
    name: "conda",
    basis,
    paths: [
      "$CONDARC",
      "$MAMBARC",
      "~/.condarc",
      "~/.mambarc",
      ...CONDA_FOLDERS.flatMap((folder) => [`${folder}/.condarc`, `${folder}/condarc`]),
    ],
    hint: /\/t\/|:\/\/[^\s/]+@/,
    format: async () => (await lines()).condarc,
    readers: /conda\b|mamba\b/,
    variables: (copy) => ({ CONDARC: copy }),
  },
  {
    name: "gem",
    basis,
    paths: ["$GEMRC", "~/.gemrc", ...inConfig("gem/gemrc"), "/etc/gemrc"],
    hint: SECRET_NAME,
    format: async () => (await lines()).gemrc,
    readers: /\b(?:gem|bundler?)\b/,
    variables: (copy) => ({ GEMRC: copy }),
  },
  {
    name: "gem",
    basis,
    paths: ["~/.gem/credentials", "$XDG_DATA_HOME/gem/credentials", "~/.local/share/gem/credentials"],
    format: async () => (await yaml()).gemCredentials,
    readers: /\bgem\b/,
  },
  {
    name: "gem",
    basis,
    paths: ["$BUNDLE_USER_CONFIG", "~/.bundle/config"],
    hint: /^BUNDLE_\w+__/m,
    format: async () => (await yaml()).bundlerConfig,
    readers: /\bbundler?\b/,
    variables: (copy) => ({ BUNDLE_USER_CONFIG: copy }),
  },
  {
    name: "composer",
    basis,
    paths: ["$COMPOSER_HOME/auth.json", ...inConfig("composer/auth.json"), "~/.composer/auth.json"],
    format: async () => (await trees()).composerAuth,
    readers: /\bcomposer\b/,
    variables: (_copy, text) => ({ COMPOSER_AUTH: text }),
  },
  {
    name: "maven",
    basis,
    paths: ["~/.m2/settings.xml"],
    hint: SECRET_NAME,
    format: async () => (await import("./formats/maven-settings.js")).mavenSettings,
    readers: /\b(?:mvn|maven)/,
    variables: (copy) => ({ MAVEN_ARGS: `--settings ${copy}` }),
  },
  {
    name: "gradle",
    basis,
    paths: ["$GRADLE_USER_HOME/gradle.properties", "~/.gradle/gradle.properties"],
    hint: SECRET_NAME,
    format: async () => (await lines()).gradleProperties,
    readers: /\bgradle/,
  },
  {
    name: "bun",
    basis,
    paths: ["$XDG_CONFIG_HOME/.bunfig.toml", "~/.bunfig.toml"],
    hint: SECRET_NAME,
    format: async () => (await trees()).bunfig,
    readers: /\bbunx?\b/,
  },
  {
    name: "pypi",
    basis,
    paths: ["$POETRY_CONFIG_DIR/auth.toml", ...inConfig("pypoetry/auth.toml")],
    format: async () => (await trees()).poetryAuth,
    readers: /\bpoetry\b/,
    variables: (copy) => ({ POETRY_CONFIG_DIR: dirname(copy) }),
    companions: ["config.toml"],
  },
  {
    ...GIT_CONFIG,
    paths: ["$GIT_CONFIG_GLOBAL", "~/.gitconfig", ...inConfig("git/config")],
    variables: (copy) => ({ GIT_CONFIG_GLOBAL: copy }),
    merged: { paths: globalGitConfigs, text: gitConfigIncluding },
  },
  {
    ...GIT_CONFIG,
    paths: ["$GIT_CONFIG_SYSTEM", "/etc/gitconfig"],
    variables: (copy) => ({ GIT_CONFIG_SYSTEM: copy }),
  },
  {
    name: "netrc",
    paths: NETRC_PATHS,
    format: async () => (await import("./formats/netrc.js")).netrc,
    readers: /--netrc|\bcurl\b.* -n\b/,
    variables: (copy) => ({ NETRC: copy }),
  },
  {
    name: "gh",
    paths: ["$GH_CONFIG_DIR/hosts.yml", ...inConfig("gh/hosts.yml")],
    format: async () => (await yaml()).ghHosts,
    readers: /\bgh\b/,
    variables: (copy) => ({ GH_CONFIG_DIR: dirname(copy) }),
    companions: ["config.yml"],
  },
  {
    name: "glab",
    paths: ["$GLAB_CONFIG_DIR/config.yml", ...inConfig("glab-cli/config.yml")],
    format: async () => (await yaml()).glabConfig,
    readers: /\bglab\b/,
    variables: (copy) => ({ GLAB_CONFIG_DIR: dirname(copy) }),
  },
];
