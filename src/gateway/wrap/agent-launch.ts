// The command line, variables and sandbox with which a wrapped agent starts.
import { delimiter, join, resolve } from "node:path";
import { GateError, tryOrUndefined } from "../../common/errors.js";
import { printable } from "../../common/text/printable.js";
import type { ExecRequest } from "../../policy/request.js";
import type { Confinement } from "../../sandbox/confinement.js";
import { realPathOf } from "../../sandbox/disk.js";
import type { ProgramSpec } from "../../sandbox/supervisor/launch-plan.js";
import { isUsable } from "../../terminal/backends/find-program.js";
import type { Client } from "../client.js";
import type { ExecutionProfile } from "../elevation/confiner.js";
import { agentConfinement, type LaunchParts, pathFactsOf, siteOf } from "./profiles/agent-sandbox.js";
import { cacheVariables, showCaches } from "./profiles/code-caches.js";
import { ProfileSetup } from "./profiles/profile-site.js";
import { NO_PROFILE, profileFor } from "./profiles/profile-table.js";
import { privateRootOf } from "./profiles/state-folders.js";
import type { WrapRequest } from "./protocol.js";

export interface AgentLaunch {
  readonly program: ProgramSpec;
  readonly profile: ExecutionProfile & { readonly confinement: Confinement };
  /** For the human, before the agent starts. */
  readonly notices: readonly string[];
  /** Whether a program is a part of the client, and not something that its model has asked for. */
  isOwnProgram(program: Pick<ExecRequest, "file" | "argv">): boolean;
  /** Whether it is an installed program with which the client looks around by itself, such as git. */
  isHelper(program: Pick<ExecRequest, "file" | "argv">): boolean;
  /** Whether it is one that the client adds to its shell's commands, and that does nothing by itself. */
  isPreamble(program: Pick<ExecRequest, "file" | "argv">): boolean;
  /** The model's command in a script that the client gives its shell. */
  commandIn(script: string): string;
  /** Called once the agent has ended. */
  finish(): void;
}

export const notStarted = (why: string, next: string): GateError =>
  new GateError("unavailable", { what: "Nothing was started.", why, next });

function assertSandboxed({ enforcement, policy: { level } }: Client): void {
  if (level === "off" || level === "low")
    throw notStarted(`\`wrap\` needs a sandbox, and level ${level} has none.`, "Give it --level medium.");
  if (enforcement.sandbox && enforcement.canOpen) return;
  const why = `\`wrap\` needs ${enforcement.sandbox ? "bubblewrap at level high" : "a sandbox"}. ${enforcement.shortfall}`;
  throw notStarted(why, "`ptygate doctor` says what to fix.");
}

/** As the caller's shell would find it. A file that cannot be run is left for the exec to report. */
function findProgram({ argv: [name = ""], cwd }: WrapRequest, { env }: Client): string {
  const found = name.includes("/")
    ? [resolve(cwd, name)].find(realPathOf)
    : env.PATH?.split(delimiter)
        .map((folder) => resolve(cwd, folder, name))
        .find((path) => isUsable(path, "isFile"));
  if (found) return found;
  throw new GateError("not_found", { what: `There is no program "${printable(name)}".`, next: undefined });
}

export async function launchOf(request: WrapRequest, client: Client, parts: LaunchParts): Promise<AgentLaunch> {
  assertSandboxed(client);
  const { cwd } = request;
  const file = findProgram(request, client);
  const known = profileFor(file, request.profile);
  if (known) return (await import("./profiles/profiled-launch.js")).profiledLaunch(known, file, request, client, parts);
  const site = siteOf(client, cwd, parts);
  const setup = new ProfileSetup();
  const root = tryOrUndefined(() => privateRootOf(site, NO_PROFILE));
  if (root) showCaches(site, root, setup);
  const real = realPathOf(file) ?? file;
  // The agent may have planted a symlink, which must not open up its target.
  const isConcealed = !site.zones.isVisible(real) && isUsable(real, "isFile");
  if (isConcealed && !site.owner.agentCanChange(file)) setup.read.push(real);
  const confinement = agentConfinement(client, parts.confiner, site, { ...setup, root });
  // A container's user may have no home to write in.
  const temporary = confinement.env.TMPDIR ?? client.keptEnv.TMPDIR ?? "/tmp";
  const env = root ? setup.env : cacheVariables(join(temporary, ".cache"));
  const argv = [confinement.zones.isVisible(file) ? file : real, ...request.argv.slice(1)] as const;
  return {
    program: { argv, cwd, env: { ...client.keptEnv, ...env } },
    profile: { isGated: true, confinement, agent: { facts: pathFactsOf(setup), tokens: [] } },
    notices: [],
    isOwnProgram: () => false,
    isHelper: () => false,
    isPreamble: () => false,
    commandIn: (script) => script,
    finish: () => undefined,
  };
}
