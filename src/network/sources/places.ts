// Where each package manager is told its sources. No host is written here.
import {
  aptDeb822,
  aptList,
  dnfRepositories,
  type Format,
  ini,
  json,
  lines,
  type Setting,
  scriptStrings,
  toml,
  xml,
  yaml,
} from "./formats.js";

export interface Place {
  /** Patterns for `UserFiles.find`. One that starts with `<NAME>` is relative to the real folder of that program. */
  readonly paths: readonly string[];
  readonly format: Format;
  /** The settings that name sources. By default, all. */
  readonly keys?: RegExp;
  /** Other files that a setting points to. */
  refersTo?(setting: Setting): Place | undefined;
}

export interface PackageManager {
  readonly name: string;
  readonly variables?: RegExp;
  readonly places: readonly Place[];
}

const NPM_KEYS = /^((@.+:)?registry|disturl)$/i;

function globalNpmrc({ key, value }: Setting): Place | undefined {
  const path = { prefix: `${value}/etc/npmrc`, globalconfig: value }[key];
  return typeof path === "string" ? { paths: [path], format: ini, keys: NPM_KEYS } : undefined;
}

function aptMirrorList({ value }: Setting): Place | undefined {
  const [, path] = /^mirror\+file:\/*(\/.*)/.exec(value) ?? [];
  return path ? { paths: [path], format: lines } : undefined;
}

const under = (folders: readonly string[], names: readonly string[]): string[] =>
  folders.flatMap((folder) => names.map((name) => `${folder}/${name}`));

const GRADLE_HOMES = ["~/.gradle", "$GRADLE_USER_HOME"];
const CONDA_ROOTS = ["<conda>/..", "$CONDA_ROOT", "$CONDA_PREFIX", "$MAMBA_ROOT_PREFIX", "~/micromamba"];

export const PACKAGE_MANAGERS: readonly PackageManager[] = [
  {
    name: "npm",
    variables: /^npm_config_((@.+:)?registry|disturl)$/i,
    places: [
      {
        paths: [
          ...["~/.npmrc", "$NPM_CONFIG_USERCONFIG", "$npm_config_userconfig"],
          ...["$NPM_CONFIG_GLOBALCONFIG", "$npm_config_globalconfig", "<npm>/../npmrc"],
          ...under(["<node>/..", "$NPM_CONFIG_PREFIX", "$npm_config_prefix"], ["etc/npmrc"]),
        ],
        format: ini,
        keys: NPM_KEYS,
        refersTo: globalNpmrc,
      },
    ],
  },
  {
    name: "pnpm",
    variables: /^pnpm_config_(@.+:)?registry$/i,
    places: [
      { paths: under(["$CONFIG/pnpm"], ["rc", "auth.ini"]), format: ini, keys: NPM_KEYS },
      { paths: ["$CONFIG/pnpm/config.yaml"], format: yaml, keys: /^(registry|registries\..+)$/ },
    ],
  },
  {
    name: "yarn",
    variables: /^yarn_(registry|npm_registry_server)$/i,
    places: [
      { paths: ["~/.yarnrc", "/usr/local/share/.yarnrc", "<node>/../etc/yarnrc"], format: ini, keys: NPM_KEYS },
      { paths: ["~/.yarnrc.yml"], format: yaml, keys: /^(npmScopes\..+\.)?npmRegistryServer$/ },
    ],
  },
  {
    name: "bun",
    variables: /^BUN_CONFIG_REGISTRY$/,
    places: [{ paths: under(["~", "$CONFIG"], [".bunfig.toml"]), format: toml, keys: /^install\.(registry|scopes)\b/ }],
  },
  { name: "corepack", variables: /^COREPACK_NPM_REGISTRY$/, places: [] },
  {
    name: "pip",
    variables: /^PIP_((EXTRA_)?INDEX_URL|FIND_LINKS)$/,
    places: [
      {
        paths: [
          "$PIP_CONFIG_FILE",
          ...under(["~/.pip", "$CONFIG/pip", "$XDG_CONFIG_DIRS/pip", "/etc/xdg/pip", "/etc"], ["pip.conf"]),
          ...under(["/Library/Application Support/pip", "<python3>/..", "$VIRTUAL_ENV"], ["pip.conf"]),
        ],
        format: ini,
        keys: /\.((extra[-_])?index[-_]url|find[-_]links)$/i,
      },
    ],
  },
  {
    name: "uv",
    variables: /^UV_((DEFAULT_)?INDEX|(EXTRA_)?INDEX_URL|FIND_LINKS|PYTHON_INSTALL_MIRROR)$/,
    places: [
      {
        paths: ["$UV_CONFIG_FILE", ...under(["$CONFIG", "$XDG_CONFIG_DIRS", "/etc/xdg", "/etc"], ["uv/uv.toml"])],
        format: toml,
        keys: /^(pip\.)?(index\.url|(extra-)?index-url|find-links|python-install-mirror)$/,
      },
    ],
  },
  {
    name: "poetry",
    variables: /^POETRY_(REPOSITORIES_.+|PYPI_MIRROR)_URL$/,
    places: [
      {
        paths: under(["$CONFIG/pypoetry", "$POETRY_CONFIG_DIR"], ["config.toml"]),
        format: toml,
        keys: /^repositories\..+\.url$/,
      },
    ],
  },
  {
    name: "cargo",
    variables: /^(CARGO_REGISTRIES_.+_INDEX|RUSTUP_(DIST_SERVER|UPDATE_ROOT))$/,
    places: [
      {
        paths: under(["~/.cargo", "$CARGO_HOME"], ["config.toml", "config"]),
        format: toml,
        keys: /^(source\..+\.(registry|git)|registries\..+\.index)$/,
      },
    ],
  },
  {
    name: "go",
    variables: /^GO(PROXY|SUMDB)$/,
    places: [
      {
        paths: ["$GOENV", "$CONFIG/go/env", "$GOROOT/go.env", "<go>/../go.env"],
        format: ini,
        keys: /^GO(PROXY|SUMDB)$/,
      },
    ],
  },
  {
    name: "maven",
    variables: /^MVNW_REPOURL$/,
    places: [
      {
        paths: under(["~/.m2", "$MAVEN_HOME/conf", "$M2_HOME/conf", "<mvn>/../conf"], ["settings.xml"]),
        format: xml,
        keys: /\.(mirror|repository|pluginRepository)\.url$/,
      },
    ],
  },
  {
    name: "gradle",
    places: [
      {
        paths: under(GRADLE_HOMES, ["init.gradle", "init.gradle.kts", "init.d/*.gradle{,.kts}"]),
        format: scriptStrings,
      },
      { paths: under(GRADLE_HOMES, ["gradle.properties"]), format: ini, keys: /repo|mirror|maven|nexus|artifactory/i },
    ],
  },
  {
    name: "gem",
    variables: /^BUNDLE_MIRROR__/,
    places: [
      { paths: ["~/.gemrc", "$CONFIG/gem/gemrc", "$GEMRC", "/etc/gemrc"], format: yaml, keys: /^:?sources$/ },
      {
        paths: ["~/.bundle/config", "$BUNDLE_USER_CONFIG", "$BUNDLE_USER_HOME/config"],
        format: yaml,
        keys: /^BUNDLE_MIRROR__/,
      },
    ],
  },
  {
    name: "composer",
    places: [
      {
        paths: under(["~/.composer", "$CONFIG/composer", "$COMPOSER_HOME"], ["config.json"]),
        format: json,
        keys: /^repositories(\..+)?\.url$/,
      },
    ],
  },
  {
    name: "nuget",
    places: [
      {
        paths: under(["~/.nuget", "$CONFIG", "/etc/opt"], ["NuGet/*.[cC]onfig", "NuGet/[cC]onfig*/*.[cC]onfig"]),
        format: xml,
        keys: /^configuration\.packageSources\.add\.value$/i,
      },
    ],
  },
  {
    name: "apt",
    places: [
      {
        paths: under(["/etc/apt"], ["sources.list", "sources.list.d/*.list"]),
        format: aptList,
        refersTo: aptMirrorList,
      },
      { paths: ["/etc/apt/sources.list.d/*.sources"], format: aptDeb822, refersTo: aptMirrorList },
    ],
  },
  {
    name: "dnf",
    places: [
      {
        paths: ["/etc/yum.repos.d/*.repo", "/etc/dnf/dnf.conf"],
        format: dnfRepositories,
        keys: /\.(baseurl|metalink|mirrorlist)$/,
      },
    ],
  },
  { name: "apk", places: [{ paths: ["/etc/apk/repositories", "/etc/apk/repositories.d/*.list"], format: lines }] },
  {
    name: "conda",
    variables: /^(CONDA|MAMBA)_((DEFAULT_)?CHANNELS|CHANNEL_ALIAS)$/,
    places: [
      {
        paths: [
          ...["$CONDARC", "$MAMBARC", "~/.condarc", "~/.mambarc"],
          ...under(
            ["~/.conda", "~/.mamba", "$CONFIG/conda", "$CONFIG/mamba", "/etc/conda", "/var/lib/conda", ...CONDA_ROOTS],
            [".condarc", "condarc", ".mambarc", "condarc.d/*.y{a,}ml"],
          ),
        ],
        format: yaml,
        keys: /^((default_)?channels|channel_alias|(custom_(multi)?|mirrored_)channels\..+)$/,
      },
    ],
  },
];
