import { basename } from "node:path";
import { deferred, waitAtMost } from "../../common/timers.js";
import type { PackageSource } from "../../policy/facts.js";
import type { ConnectRequest, Destination } from "../../policy/request.js";
import { type BuiltInSource, builtInSources } from "./built-in-sources.js";
import { configuredSources } from "./configured-sources.js";
import { InstalledPrograms } from "./installed-programs.js";
import { type SettingsOwner, UserFiles } from "./user-files.js";

export type SourceQuery = Pick<ConnectRequest, "host" | "port" | "argv">;

/** How long a source is trusted without reading its file again. An install makes hundreds of connections. */
const KNOWN_HOST_MS = 2000;
/** The same for any other host, so that a flood of connections cannot keep the daemon reading files. */
const UNKNOWN_HOST_MS = 100;
/** How long a question waits for package managers other than the one that connects. */
const OTHER_PROGRAMS_MS = 400;

/** What one reading of the settings found, and what programs have added since. */
class Survey {
  readonly madeAt: number;
  readonly #sources = new Map<string, PackageSource>();
  readonly #builtIns: () => BuiltInSource[];

  constructor(owner: SettingsOwner, root: string) {
    const files = new UserFiles(owner, root);
    const programs = new InstalledPrograms(files);
    const configured = configuredSources(files, programs);
    this.#add(configured);
    let builtIns: BuiltInSource[] | undefined;
    this.#builtIns = () => (builtIns ??= builtInSources(files, programs, configured));
    this.madeAt = performance.now();
  }

  get sources(): PackageSource[] {
    return [...this.#sources.values()];
  }

  has = ({ host, port }: Destination): boolean => this.#sources.has(`${host} ${port}`);

  /** Asks the programs that `isChosen` picks, until all have answered or one has named `wanted`. */
  async ask(isChosen: (program: string) => boolean, wanted?: Destination): Promise<void> {
    if (wanted && this.has(wanted)) return;
    const found = deferred();
    const chosen = this.#builtIns().filter(({ program }) => isChosen(program));
    const asked = chosen.map(async ({ learn }) => {
      this.#add(await learn());
      if (wanted && this.has(wanted)) found.resolve();
    });
    await Promise.race([found.promise, Promise.all(asked)]);
  }

  #add(sources: readonly PackageSource[]): void {
    for (const { host, port, source } of sources) {
      if (!this.has({ host, port })) this.#sources.set(`${host} ${port}`, { host, port, source });
    }
  }
}

const ALIASES: Readonly<Record<string, string>> = { npx: "npm", pnpx: "pnpm", bunx: "bun", yarnpkg: "yarn" };

/** The names that a program may go by. npm sets a title such as `npm ci`, and a script follows its interpreter. */
const namesIn = (argv: readonly string[]): string[] =>
  argv.slice(0, 2).map((word) => {
    const name = basename(word.replace(/^(\w+) .*/s, "$1")).replace(/[^a-z].*/s, "");
    return ALIASES[name] ?? name;
  });

const surveys = new WeakMap<SettingsOwner, Survey>();

/**
 * The hosts from which the user's package managers download. With a `query`, it stops as soon as it has found that
 * destination: it reads files first, then asks the program that connects, and waits only briefly for the others.
 * `root` is where the system's files are.
 */
export async function packageSourcesOf(
  owner: SettingsOwner,
  query?: SourceQuery,
  root = "/",
): Promise<readonly PackageSource[]> {
  let survey = surveys.get(owner);
  if (!survey || !query || performance.now() - survey.madeAt > (survey.has(query) ? KNOWN_HOST_MS : UNKNOWN_HOST_MS)) {
    survey = new Survey(owner, root);
    surveys.set(owner, survey);
  }
  const own = query && namesIn(query.argv);
  await survey.ask((program) => own?.includes(program) ?? true, query);
  if (query)
    await waitAtMost(
      OTHER_PROGRAMS_MS,
      survey.ask(() => true, query),
    );
  return survey.sources;
}

/** The registry that the installed `program` uses by default. Empty if the user's settings name another. */
export async function builtInRegistryOf(owner: SettingsOwner, program: string): Promise<readonly Destination[]> {
  const files = new UserFiles(owner);
  const programs = new InstalledPrograms(files);
  const builtIns = builtInSources(files, programs, configuredSources(files, programs));
  return (await Promise.all(builtIns.filter((one) => one.program === program).map(({ learn }) => learn()))).flat();
}
