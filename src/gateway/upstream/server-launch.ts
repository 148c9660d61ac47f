// What a stdio server is started as, where, and in which sandbox.

import { mkdirSync, realpathSync } from "node:fs";
import { delimiter, isAbsolute, join, resolve } from "node:path";
import { digestOf } from "../../common/digests.js";
import type { Locations } from "../../common/locations.js";
import { expandHome } from "../../common/locations.js";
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
  /** How the agent could come by what the server is given. */
  readonly warning?: string;
}

interface Parts {
  readonly confiner: Confiner;
  readonly locations: Locations;
}

const CODE_FILE = /\.([cm]?[jt]s|py|rb|php|pl|sh|jar|dll|tgz|whl)$/;

/** Code of the agent's making would gain something by running as this server. */
const isPrivileged = ({ secrets, definition }: ResolvedUpstream): boolean =>
  secrets.length > 0 || Object.values(definition.needs ?? {}).some((need) => [need].flat().some(Boolean));

/** It lasts, so that a package is not fetched at each start. A service's users cannot reach its state folder. */
function scratchOf({ name, isFromProject }: Upstream, client: Client, { confiner, locations }: Parts): string {
  if (locations.isService) return confiner.isolatedScratch(client, name);
  const owner = digestOf([client.principal, client.workspace, isFromProject]).slice(0, 16);
  const folder = join(locations.state, "upstreams", `${name}.${owner}.scratch`);
  for (const root of SCRATCH_ROOTS) mkdirSync(scratchFor(root, folder), { recursive: true, mode: 0o700 });
  return realpathSync(folder);
}

/**
 * By the names that the server sees, and opened in its sandbox. It starts in an empty folder that it cannot write, so
 * that no call with a relative path leaves code there for its next start.
 */
function ownDirectoriesIn(
  scratch: string,
  confinement: Confinement | undefined,
  workspace: string,
): { start: string; guarded: string; env: Record<string, string> } {
  const hasMounts = confinement?.sandbox.kind === "bubblewrap";
  const seen = (root: string): string => (hasMounts ? root : scratchFor(root, scratch));
  const [temporary, lasting, source] = [seen("/tmp"), seen("/var/tmp"), join(scratch, "start")];
  const start = hasMounts ? join(lasting, "start") : source;
  const cache = join(lasting, ".cache");
  mkdirSync(source, { recursive: true });
  confinement?.zones.set(start, { access: "read", source });
  if (!hasMounts) for (const folder of [temporary, lasting]) confinement?.zones.allowWrite(folder);
  const env = { TMPDIR: temporary, XDG_CACHE_HOME: cache, npm_config_cache: join(cache, "npm") };
  return { start, guarded: isWithin(workspace, lasting) ? cache : lasting, env };
}

function warningOf(client: Client, terminals: ExecutionProfile, places: readonly string[]): string | undefined {
  if (!terminals.confinement) return "Terminals have no sandbox, so nothing keeps the agent from what it is given.";
  const open = [...new Set(places)].filter((path) => agentCanChange(client, terminals, path));
  if (open.length === 0) return undefined;
  return `The agent can change ${open.join(" and ")}, and so run code of its own with what this server is given.`;
}

/** A terminal's sandbox, widened by its `needs`. */
export function launchOf(upstream: Upstream, resolved: ResolvedUpstream, client: Client, parts: Parts): ServerLaunch {
  const { command = "", args = [], cwd, env, needs: given = {} } = resolved.definition;
  const { enforcement: layers, workspace, home } = client;
  const { confiner } = parts;
  if (!layers.canOpen) throw cannotStart("Level high needs the exec gate and bubblewrap.", layers.shortfall ?? "");
  const atHome = (text: string): string => expandHome(text, home);
  const directory = resolve(workspace, atHome(cwd ?? "."));
  if (!isUsable(directory, "isDirectory")) throw cannotStart(`${directory} is not a directory.`, "Mend its cwd.");
  const terminals = confiner.profileFor(client);
  const isInstalled = !command.includes("/");
  const file = isInstalled ? confiner.trustedProgram(client, command, terminals) : resolve(directory, atHome(command));
  if (!file || !isUsable(file, "isFile")) {
    throw cannotStart(
      `The program "${command}" is not installed, or only where the agent can write.`,
      "Install it, or give its whole path.",
    );
  }
  // A link in the workspace is the agent's, and must not open what it leads to.
  const isNamedFile = (path: string): boolean =>
    isAbsolute(path) && realPathOf(path) === path && !isWithin(path, workspace) && !!statsOf(path)?.isFile();
  const words = args.map(atHome);
  const argv = [file, ...words] as const;
  const files = [isInstalled ? (realPathOf(file) ?? file) : file, ...words].filter(isNamedFile);
  const needs = joinNeeds([given]);
  const widened = {
    ...needs,
    read: [...existingRealPaths(needs.read, client), ...files],
    write: existingRealPaths(needs.write, client),
  };
  const PATH = confiner.trustedDirectories(client, terminals).join(delimiter);
  const common = { ...pickVariables(client.env, (name) => COMMON_VARIABLES.test(name)), PATH };
  if (!isPrivileged(resolved))
    return {
      program: { argv, cwd: directory, env: { ...common, ...env } },
      profile: confiner.profileFor(client, widened),
    };

  const scratch = scratchOf(upstream, client, parts);
  const apart = needs.unconfined ? { isGated: layers.isGated } : confiner.isolatedProfile(client, widened, scratch);
  const own = ownDirectoriesIn(scratch, apart.confinement, workspace);
  const variables = { ...common, ...apart.confinement?.env, ...own.env, ...env };
  const setting = { ...apart, confinement: apart.confinement && { ...apart.confinement, env: {} } };
  const start = cwd === undefined ? scratch : directory;
  const code = words.filter((word) => CODE_FILE.test(word)).map((word) => resolve(start, word));
  const opened = [...existingRealPaths(needs.read, client), ...widened.write].filter(
    (path) => !isWithin(path, workspace),
  );
  return {
    program: { argv, cwd: cwd === undefined ? own.start : directory, env: variables },
    profile: setting,
    isolation: { scratch, guarded: own.guarded },
    warning: warningOf(client, terminals, [scratch, start, file, ...code, ...opened]),
  };
}
