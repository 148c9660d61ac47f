// The command line, directory, variables and sandbox with which a stdio server starts.

import { mkdirSync, realpathSync } from "node:fs";
import { delimiter, isAbsolute, join, resolve } from "node:path";
import { digestOf } from "../../common/digests.js";
import { expandHome, type Locations } from "../../common/locations.js";
import { joinNeeds } from "../../policy/needs.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import type { Upstream } from "../../policy/upstream/upstream-schema.js";
import { COMMON_VARIABLES } from "../../policy/upstream/upstream-secrets.js";
import type { Confinement } from "../../sandbox/confinement.js";
import { realPathOf, statsOf } from "../../sandbox/disk.js";
import { SCRATCH_ROOTS, scratchFor } from "../../sandbox/scratch-roots.js";
import type { ProgramSpec } from "../../sandbox/supervisor/launch-plan.js";
import { isUsable } from "../../terminal/backends/find-program.js";
import type { Client } from "../client.js";
import { agentCanChange, type Confiner, type ExecutionProfile, existingRealPaths } from "../elevation/confiner.js";
import { cannotStart, pickVariables, type ResolvedUpstream } from "./resolved-upstream.js";

export interface ServerLaunch {
  readonly program: ProgramSpec;
  readonly profile: ExecutionProfile;
  /** Only for a server that is given more than a terminal has. Its code is cached in `guarded`, which no call may name. */
  readonly isolation?: { readonly scratch: string; readonly guarded: string };
  /** How the agent could obtain what the server is given. */
  readonly warning?: string;
}

interface Parts {
  readonly confiner: Confiner;
  readonly locations: Locations;
}

const CODE_FILE = /\.([cm]?[jt]s|py|rb|php|pl|sh|jar|dll|tgz|whl)$/;

/** Whether the agent's code would gain anything by running as this server. */
const isPrivileged = ({ secrets, definition }: ResolvedUpstream): boolean =>
  secrets.length > 0 || Object.values(definition.needs ?? {}).some((need) => [need].flat().some(Boolean));

/** It persists, so that a package is not fetched at each start. A service's users cannot reach its state directory. */
function scratchOf({ name, isFromProject }: Upstream, client: Client, { confiner, locations }: Parts): string {
  if (locations.isService) return confiner.isolatedScratch(client, name);
  const owner = digestOf([client.principal, client.workspace, isFromProject]).slice(0, 16);
  const directory = join(locations.state, "upstreams", `${name}.${owner}.scratch`);
  for (const root of SCRATCH_ROOTS) mkdirSync(scratchFor(root, directory), { recursive: true, mode: 0o700 });
  return realpathSync(directory);
}

/**
 * Opens its own directories in its sandbox, and names them as it sees them. It starts in an empty, read-only one, so
 * that no call with a relative path leaves code there for its next start.
 */
function ownDirectoriesIn(
  scratch: string,
  confinement: Confinement | undefined,
  workspace: string,
): { start: string; guarded: string; env: Record<string, string> } {
  const hasMounts = confinement?.sandbox.kind === "bubblewrap";
  const seen = (root: string): string => (hasMounts ? root : scratchFor(root, scratch));
  const [temporary, persistent, source] = [seen("/tmp"), seen("/var/tmp"), join(scratch, "start")];
  const start = hasMounts ? join(persistent, "start") : source;
  const cache = join(persistent, ".cache");
  mkdirSync(source, { recursive: true });
  confinement?.zones.set(start, { access: "read", source });
  if (!hasMounts) for (const directory of [temporary, persistent]) confinement?.zones.allowWrite(directory);
  const env = { TMPDIR: temporary, XDG_CACHE_HOME: cache, npm_config_cache: join(cache, "npm") };
  return { start, guarded: isWithin(workspace, persistent) ? cache : persistent, env };
}

function warningOf(client: Client, terminalProfile: ExecutionProfile, paths: readonly string[]): string | undefined {
  if (!terminalProfile.confinement)
    return "Terminals have no sandbox, so nothing keeps the agent from what it is given.";
  const open = [...new Set(paths)].filter((path) => agentCanChange(client, terminalProfile, path));
  if (open.length === 0) return undefined;
  return `The agent can change ${open.join(" and ")}, and so run code of its own with what this server is given.`;
}

/** A terminal's sandbox, extended by its `needs`. */
export function launchOf(upstream: Upstream, resolved: ResolvedUpstream, client: Client, parts: Parts): ServerLaunch {
  const { command = "", args = [], cwd, env, needs: given = {} } = resolved.definition;
  const { enforcement, workspace, home } = client;
  const { confiner } = parts;
  if (!enforcement.canOpen)
    throw cannotStart("Level high needs the exec gate and bubblewrap.", enforcement.shortfall ?? "");
  const expand = (text: string): string => expandHome(text, home);
  const directory = resolve(workspace, expand(cwd ?? "."));
  if (!isUsable(directory, "isDirectory")) throw cannotStart(`${directory} is not a directory.`, "Fix its cwd.");
  const terminalProfile = confiner.profileFor(client);
  const isInstalled = !command.includes("/");
  const file = isInstalled
    ? confiner.trustedProgram(client, command, terminalProfile)
    : resolve(directory, expand(command));
  if (!file || !isUsable(file, "isFile")) {
    const what = `The program "${command}" is not installed, or only where the agent can write.`;
    throw cannotStart(what, "Install it, or give its absolute path.");
  }
  // The agent controls symlinks in the workspace, so they must not open up their targets.
  const isNamedFile = (path: string): boolean =>
    isAbsolute(path) && realPathOf(path) === path && !isWithin(path, workspace) && !!statsOf(path)?.isFile();
  const words = args.map(expand);
  const argv = [file, ...words] as const;
  const files = [isInstalled ? (realPathOf(file) ?? file) : file, ...words].filter(isNamedFile);
  const needs = joinNeeds([given]);
  const [read, write] = [existingRealPaths(needs.read, client), existingRealPaths(needs.write, client)];
  // A server that starts in its own folder may keep its settings there, which would count as another project's.
  const settings = [join(directory, ".env")].filter(isNamedFile);
  const granted = { ...needs, read: [...read, ...files, ...settings], write };
  const PATH = confiner.trustedDirectories(client, terminalProfile).join(delimiter);
  const common = { ...pickVariables(client.env, (name) => COMMON_VARIABLES.test(name)), PATH };
  const passed = { env: env ?? {}, paths: [...read, ...write] };
  if (!isPrivileged(resolved)) {
    const profile = { ...confiner.profileFor(client, granted), given: passed };
    return { program: { argv, cwd: directory, env: { ...common, ...env } }, profile };
  }

  const scratch = scratchOf(upstream, client, parts);
  const isolated = needs.unconfined
    ? { isGated: enforcement.isGated }
    : confiner.isolatedProfile(client, granted, scratch);
  const own = ownDirectoriesIn(scratch, isolated.confinement, workspace);
  const variables = { ...common, ...isolated.confinement?.env, ...own.env, ...env };
  const profile = {
    ...isolated,
    given: passed,
    confinement: isolated.confinement && { ...isolated.confinement, env: {} },
  };
  const start = cwd === undefined ? scratch : directory;
  const code = words.filter((word) => CODE_FILE.test(word)).map((word) => resolve(start, word));
  const opened = [...read, ...write].filter((path) => !isWithin(path, workspace));
  return {
    program: { argv, cwd: cwd === undefined ? own.start : directory, env: variables },
    profile,
    isolation: { scratch, guarded: own.guarded },
    warning: warningOf(client, terminalProfile, [scratch, start, file, ...code, ...opened]),
  };
}
