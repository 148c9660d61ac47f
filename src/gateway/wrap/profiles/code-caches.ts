// Terminals can write the caches in home, and clients and their MCP servers are started from some of them.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { tryOrUndefined } from "../../../common/errors.js";
import type { CredentialOwner } from "../../../credentials/broker.js";
import { pathOf } from "../../../credentials/tokens/owner-files.js";
import { isWithin } from "../../../policy/paths/path-glob.js";
import type { Confinement } from "../../../sandbox/confinement.js";
import { entriesIn, resolveSymlinks, statsOf } from "../../../sandbox/disk.js";
import { SCRATCH_ROOTS } from "../../../sandbox/scratch-roots.js";
import type { PathZones } from "../../../sandbox/zones.js";
import type { ProfileSetup, ProfileSite } from "./profile-site.js";
import { agentProfiles } from "./profile-table.js";
import { showFolder, stateFolderOf } from "./state-folders.js";

interface RunnerCache {
  /** Its name in the private cache folder, and in the user's unless it has a `path`. */
  readonly name: string;
  readonly path?: string;
  readonly variables?: readonly string[];
}

/** Those of npx, bunx, uvx, pnpm dlx, pipx run and deno. Each is whole, since a forged download would be run too. */
const RUNNER_CACHES: readonly RunnerCache[] = [
  { name: "npm", path: "~/.npm", variables: ["npm_config_cache", "NPM_CONFIG_CACHE"] },
  { name: ".bun", path: "~/.bun/install/cache", variables: ["BUN_INSTALL_CACHE_DIR"] },
  { name: "uv", variables: ["UV_CACHE_DIR"] },
  { name: "deno", variables: ["DENO_DIR"] },
  { name: "pnpm" },
  { name: "pipx" },
];

const codeCacheNames = (runners = RUNNER_CACHES): string[] => [
  ...agentProfiles().flatMap(({ process }) => process.code_caches ?? []),
  ...runners.map(({ name }) => name),
];

export const cacheVariables = (folder: string): Record<string, string> => ({
  XDG_CACHE_HOME: folder,
  ...Object.fromEntries(
    RUNNER_CACHES.flatMap(({ name, variables = [] }) => variables.map((one) => [one, join(folder, name)])),
  ),
});

/** Gives the agent a cache folder of its own in `root`, with links to the caches that are not among these. */
export function showCaches(site: ProfileSite, root: string, setup: ProfileSetup): void {
  const borrow = [`!(claude*|${codeCacheNames().join("|")})`];
  const folder = stateFolderOf(site, root, "cache", { variable: "XDG_CACHE_HOME", default: "~/.cache", borrow });
  showFolder(site, root, folder, [], setup);
  Object.assign(setup.env, cacheVariables(folder.private));
}

/** Leaves only its folders writable. New caches go to the agent's own XDG_CACHE_HOME. */
function splitCacheHome(zones: PathZones, folder: string): void {
  if (zones.nearest(folder)[0] !== folder || zones.accessAt(folder) !== "write") return;
  const inner = (entriesIn(folder) ?? []).flatMap((entry) => (entry.isDirectory() ? join(folder, entry.name) : []));
  const writable = inner.filter((path) => zones.accessAt(path) === "write");
  zones.set(folder, { access: "read" });
  for (const path of writable) zones.allowWrite(path);
}

/** Makes the user's own read-only, and first makes one that is missing, since the agent could. */
export function protectCodeCaches({ zones, sandbox }: Confinement, owner: CredentialOwner): void {
  const realPathsOf = (patterns: readonly string[]): string[] =>
    patterns
      .flatMap((pattern) => pathOf(owner, pattern) ?? [])
      .map((path) => resolveSymlinks(path).real)
      .filter((path) => !isWithin(owner.workspace, path) && !SCRATCH_ROOTS.includes(path));
  const homes = realPathsOf(["~/.cache", "$XDG_CACHE_HOME"]);
  const names = codeCacheNames(RUNNER_CACHES.filter(({ path }) => !path));
  // In a writable folder Landlock protects nothing, and a mount does not protect a symlink.
  const isExposed = (folder: string): boolean =>
    sandbox.kind === "landlock" || names.some((name) => statsOf(join(folder, name))?.isSymbolicLink());
  for (const folder of homes.filter(isExposed)) splitCacheHome(zones, folder);
  const patterns = [
    ...homes.flatMap((folder) => names.map((name) => join(folder, name))),
    ...RUNNER_CACHES.flatMap(({ path = [], variables = [] }) => variables.map((name) => `$${name}`).concat(path)),
  ];
  for (const path of realPathsOf(patterns).filter((one) => zones.accessAt(one) === "write")) {
    tryOrUndefined(() => mkdirSync(path, { recursive: true }));
    zones.makeReadOnly(path);
  }
}
