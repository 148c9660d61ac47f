// The sources that a package manager uses when nothing is configured, learnt from the installed program.
import { dirname, join } from "node:path";
import { tryOrUndefined } from "../../common/errors.js";
import { impersonatedAccount } from "../../common/impersonation.js";
import type { PackageSource } from "../../policy/facts.js";
import type { ConfiguredSource } from "./configured-sources.js";
import { lines, yaml } from "./formats.js";
import type { InstalledProgram, InstalledPrograms } from "./installed-programs.js";
import { askProgram, searchProgram } from "./program-output.js";
import { destinationsIn } from "./url-destinations.js";
import type { UserFiles } from "./user-files.js";

interface BuiltIn {
  readonly program: string;
  /** Arguments that make it print the default. Without any, its file is searched. */
  readonly args?: readonly string[];
  /** The default's key, if it prints YAML. */
  readonly key?: string;
  /** The settings that replace the default. */
  readonly unless?: RegExp;
  /** The system's files that it reads even with an empty home. */
  readonly reads?: readonly string[];
}

const NPM_REGISTRY = /^npm (npm_config_)?registry$/i;
const YARN_FILES = ["/etc/yarnrc", "/etc/npmrc", "/usr/local/share/.yarnrc", "/usr/local/share/.npmrc"];
const CONDA_KEYS = ["channel_alias", "default_channels"];

const BUILT_INS: readonly BuiltIn[] = [
  { program: "npm", args: ["config", "get", "registry"], unless: NPM_REGISTRY },
  { program: "pnpm", args: ["config", "get", "registry"], unless: NPM_REGISTRY },
  { program: "bun", unless: /^(npm (npm_config_)?registry|bun (install\.|BUN_CONFIG_)registry(\.url)?)$/i },
  { program: "corepack", unless: /^(npm (npm_config_)?registry|corepack .*)$/i },
  // Yarn 1 fetches the URLs in a lock file as they are, whatever is configured.
  { program: "yarn", args: ["config", "get", "registry"], reads: YARN_FILES },
  {
    program: "yarn",
    args: ["config", "get", "npmRegistryServer"],
    unless: /^yarn (npmRegistryServer|yarn_npm_registry_server)$/i,
    reads: YARN_FILES,
  },
  ...CONDA_KEYS.flatMap((key) => {
    const common = { key, unless: new RegExp(`^conda (conda_|mamba_)?${key}$`, "i") };
    const args = ["--no-rc", "--no-env", "config", "list", "--all", "--json", ...CONDA_KEYS];
    return [
      {
        ...common,
        program: "conda",
        args: ["config", "--show", ...CONDA_KEYS],
        reads: ["/etc/conda", "/var/lib/conda"],
      },
      { ...common, program: "mamba", args },
      { ...common, program: "micromamba", args },
    ];
  }),
];

/** Neither bun nor corepack can print its default. Corepack's are its download URLs, which have a `{}` for the version. */
const BUN_DEFAULTS = /https:\/\/registry\.[a-z.]+\//g;
const COREPACK_DEFAULTS = /(?<=url: ")https:\/\/[\w.-]+\/(?=[\w@/-]*\{\})/g;

/** A program that gave no answer is asked again after this long. */
const RETRY_MS = 60_000;

interface Answer {
  readonly version: string;
  readonly text: Promise<string>;
  retryAt?: number;
}

/** By user, program and arguments. An answer depends on nothing of the client's, so clients share it. */
const answers = new Map<string, Answer>();

function cached(key: string, { version }: InstalledProgram, learn: () => Promise<string>): Promise<string> {
  const known = answers.get(key);
  if (known?.version === version && performance.now() < (known.retryAt ?? Infinity)) return known.text;
  const answer: Answer = { version, text: learn().catch(() => "") };
  void answer.text.then((text) => {
    if (!text) answer.retryAt = performance.now() + RETRY_MS;
  });
  answers.set(key, answer);
  return answer.text;
}

export interface BuiltInSource {
  readonly program: string;
  /** Starts the program only the first time. It never rejects. */
  learn(): Promise<PackageSource[]>;
}

function builtInSource(row: BuiltIn, files: UserFiles, programs: InstalledPrograms): BuiltInSource | undefined {
  const { owner } = files;
  const program = programs.find(row.program);
  if (!program) return undefined;
  // Through corepack, yarn and pnpm would run from a cache that the agent can write.
  const isCorepack = /\/corepack\/dist\/\w+\.js$/.test(program.real);
  const args = isCorepack ? undefined : row.args;
  if (args && row.reads?.some((path) => owner.agentCanChange(path))) return undefined;
  const file = isCorepack ? join(dirname(program.real), "lib/corepack.cjs") : program.real;
  const source = args ? [row.program, ...args].join(" ") : file;
  const textOf = (): Promise<string> =>
    args
      ? askProgram(owner, program, args, programs.find("node")?.real ?? process.execPath)
      : searchProgram(file, isCorepack ? COREPACK_DEFAULTS : BUN_DEFAULTS);
  return {
    program: row.program,
    async learn() {
      const text = await cached(JSON.stringify([impersonatedAccount()?.uid, program.path, args]), program, textOf);
      const settings = row.key ? tryOrUndefined(() => yaml(text).filter(({ key }) => key === row.key)) : lines(text);
      return (settings ?? []).flatMap(({ value }) => destinationsIn(value)).map((found) => ({ ...found, source }));
    },
  };
}

/** The installed programs whose default no setting has replaced. */
export function builtInSources(
  files: UserFiles,
  programs: InstalledPrograms,
  configured: readonly ConfiguredSource[],
): BuiltInSource[] {
  const inForce = BUILT_INS.filter(({ unless }) => !configured.some(({ setting }) => unless?.test(setting)));
  return inForce.flatMap((row) => builtInSource(row, files, programs) ?? []);
}
